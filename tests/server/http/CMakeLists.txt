varve_test(http_test varve_http z varve_sim_runtime)
