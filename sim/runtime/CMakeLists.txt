varve_library(varve_sim_runtime varve_seam Boost::context)
