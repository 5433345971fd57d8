#pragma once

#include <memory>

#include "engine/seam/files.h"

namespace varve::posix {

std::unique_ptr<FileSystem> make_file_system();

}  // namespace varve::posix
