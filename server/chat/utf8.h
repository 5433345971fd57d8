#pragma once

#include <string>
#include <string_view>

namespace varve::chat {

// Makes valid UTF-8 of bytes that arrive in pieces. The longest start of a character that is not
// completed becomes one U+FFFD, as does any other stray byte.
class Utf8Repair {
 public:
  std::string feed(std::string_view bytes);
  std::string flush();

 private:
  std::string partial_;
};

std::string repair_utf8(std::string_view bytes);

// Normalisation form C of valid UTF-8, in time n log n.
std::string to_nfc(std::string_view text);

// Without the white space at either end, by Python's idea of it, which chat templates have.
std::string_view trim(std::string_view text);

}  // namespace varve::chat
