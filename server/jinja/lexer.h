// Cuts a template into tokens, with white space handled as jinja2 does under trim_blocks and
// lstrip_blocks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace varve::jinja {

struct Token {
  enum class Type { text, begin_print, begin_tag, end, name, string, number, symbol, end_of_file };

  Type type = Type::end_of_file;
  std::string text;  // of a string, its value
  int line = 0;
};

// The last is end_of_file. `line` follows the work, so that the caller can place a Failure.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace varve::jinja
