// Turns any bytes into valid UTF-8, and that into a JSON string.
#pragma once

#include <string>
#include <string_view>

namespace varve {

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

// A JSON string.
std::string quote_json(std::string_view text);
// One byte of one.
void append_json_escaped(char byte, std::string& out);

}  // namespace varve
