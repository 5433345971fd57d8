#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace varve::recorder {

// One member of a gzip file. Members that are joined make a gzip file too.
std::string gzip(std::string_view text);

bool is_gzip(std::string_view bytes);

struct Unzipped {
  std::string text;           // without a member whose checksum is wrong
  std::string damage;         // if not empty, why that is not all
  bool is_cut_short = false;  // and nothing is wrong with what is there
};

Unzipped gunzip(std::string_view bytes, size_t most_bytes);

}  // namespace varve::recorder
