varve_library(varve_runtime_real varve_runtime Boost::context Threads::Threads)
# Asio then allocates with operator new, for which the server keeps a reserve.
target_compile_definitions(varve_runtime_real PRIVATE
  BOOST_ASIO_DISABLE_STD_ALIGNED_ALLOC BOOST_ASIO_DISABLE_BOOST_ALIGN)
