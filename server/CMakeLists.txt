varve_subfolders()
