find_package(ICU REQUIRED COMPONENTS uc)
varve_library(varve_import_read varve_protocol ICU::uc)
