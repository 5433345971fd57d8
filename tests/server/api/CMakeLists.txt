varve_test(api_test varve_api)
