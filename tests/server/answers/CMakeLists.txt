varve_test(answers_test varve_chat rapidcheck)
