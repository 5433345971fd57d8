varve_test(device_conformance_test varve_device_conformance varve_device_real varve_runtime_real
           varve_sim_device)
