varve_library(varve_sim_runtime varve_runtime Boost::context)
