find_package(ZLIB REQUIRED)
varve_library(varve_http varve_seam)
target_link_libraries(varve_http PRIVATE Boost::headers Threads::Threads ZLIB::ZLIB)
