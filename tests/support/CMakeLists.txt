varve_library(varve_property varve_seam rapidcheck GTest::gtest)
