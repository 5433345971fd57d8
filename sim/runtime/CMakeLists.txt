varve_library(varve_sim_runtime varve_posix Boost::context)
