varve_test(chat_test varve_chat varve_synth)
