varve_library(varve_engine varve_cache varve_draft varve_generate varve_journal varve_schedule
  varve_execute varve_vision)
varve_subfolders()
