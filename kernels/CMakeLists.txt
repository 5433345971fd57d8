# A kernel compiles alone, so that its neighbours change neither its code nor its speed.
set(CMAKE_UNITY_BUILD OFF)
varve_subfolders()
