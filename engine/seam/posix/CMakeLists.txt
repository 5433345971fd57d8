varve_library(varve_posix varve_seam Boost::context Threads::Threads)
# Asio then allocates with operator new, for which the server keeps a reserve.
target_compile_definitions(varve_posix PRIVATE
  BOOST_ASIO_DISABLE_STD_ALIGNED_ALLOC BOOST_ASIO_DISABLE_BOOST_ALIGN)
