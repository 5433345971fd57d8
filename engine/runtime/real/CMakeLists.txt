varve_library(varve_runtime_real varve_runtime Boost::context Threads::Threads)
