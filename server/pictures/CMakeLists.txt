find_package(GIF REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PICTURE_LIBRARIES REQUIRED IMPORTED_TARGET
  libjpeg libpng libwebp libwebpdemux libxxhash)
varve_library(varve_pictures varve_seam GIF::GIF PkgConfig::PICTURE_LIBRARIES OpenSSL::Crypto)
