#include "server/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "server/jinja/strings.h"

namespace varve::jinja {
namespace {

bool is_decimal(char c) { return c >= '0' && c <= '9'; }

bool is_name_letter(char c) {
  return is_decimal(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Every line ends in \n, except that the last does not.
std::string normalize_line_ends(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line)
      : source_(normalize_line_ends(source)), rest_(source_), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t at = 0;
      while ((at = rest_.find('{', at)) != std::string_view::npos && !opens_tag(at)) ++at;
      read_text(std::min(at, rest_.size()));
      if (!rest_.empty()) read_tag();
    }
    add(Token::Type::end_of_file, "");
    return std::move(tokens_);
  }

 private:
  char peek(size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }
  bool opens_tag(size_t at) const {
    return peek(at + 1) == '{' || peek(at + 1) == '%' || peek(at + 1) == '#';
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view expected) {
    return rest_.starts_with(expected) && !take(expected.size()).empty();
  }

  void skip_space() { take(rest_.size() - strip_space(rest_, Ends::left).size()); }

  void add(Token::Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  // Up to a tag, which may strip white space from it.
  void read_text(size_t size) {
    const bool starts_line = rest_.data() == source_.data() || rest_.data()[-1] == '\n';
    const char kind = peek(size + 1);
    const char sign = peek(size + 2);
    std::string_view text = take(size);
    if (sign == '-') {
      text = strip_space(text, Ends::right);
    } else if (sign != '+' && (kind == '%' || kind == '#')) {
      const size_t line_start = text.rfind('\n') + 1;
      if ((line_start > 0 || starts_line) && strip_space(text.substr(line_start)).empty()) {
        text = text.substr(0, line_start);
      }
    }
    if (!text.empty()) add(Token::Type::text, text);
  }

  // `ending` is }}, %} or #}.
  bool skip_ending(const std::string& ending) {
    if (skip("-" + ending)) {
      skip_space();
      return true;
    }
    if (ending == "}}") return skip(ending);
    if (skip("+" + ending)) return true;
    if (!skip(ending)) return false;
    skip("\n");
    return true;
  }

  void read_tag() {
    const char kind = take(2)[1];
    if (!skip("-")) skip("+");
    const std::string ending = {kind == '{' ? '}' : kind, '}'};
    if (kind == '#') {
      while (!skip_ending(ending)) {
        if (take(1).empty()) fail("a comment has no end");
      }
      return;
    }
    add(kind == '{' ? Token::Type::begin_print : Token::Type::begin_tag, "");
    // Within brackets, }} ends two dicts and not the tag.
    for (int open = 0; skip_space(), open > 0 || !skip_ending(ending);) {
      if (rest_.empty()) fail("a tag has no end");
      open += rest_[0] == '(' || rest_[0] == '[' || rest_[0] == '{' ? 1 : 0;
      open -= rest_[0] == ')' || rest_[0] == ']' || rest_[0] == '}' ? 1 : 0;
      read_token();
    }
    add(Token::Type::end, "");
  }

  void read_token() {
    if (rest_[0] == '"' || rest_[0] == '\'') return read_string();
    if (is_decimal(rest_[0])) return read_number();
    if (is_name_letter(rest_[0])) {
      return add(Token::Type::name,
                 take(std::ranges::find_if_not(rest_, is_name_letter) - rest_.begin()));
    }
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (skip(pair)) return add(Token::Type::symbol, pair);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(rest_[0]) == std::string_view::npos) {
      fail("the character '{}' is not expected", take_character(rest_).bytes);
    }
    add(Token::Type::symbol, take(1));
  }

  void read_number() {
    size_t size = 0;
    const auto skip_digits = [&] {
      while (is_decimal(peek(size)) || (peek(size) == '_' && is_decimal(peek(size + 1)))) ++size;
    };
    skip_digits();
    // In pairs.0.1 the numbers are indexes.
    if (rest_.data()[-1] != '.') {
      if (peek(size) == '.' && is_decimal(peek(size + 1))) {
        ++size;
        skip_digits();
      }
      const size_t marks = peek(size + 1) == '+' || peek(size + 1) == '-' ? 2 : 1;
      if ((peek(size) == 'e' || peek(size) == 'E') && is_decimal(peek(size + marks))) {
        size += marks;
        skip_digits();
      }
    }
    add(Token::Type::number, take(size));
    std::erase(tokens_.back().text, '_');
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string value;
    while (!skip(quote)) {
      if (rest_.empty()) fail("a string has no end");
      value += skip("\\") ? read_escape() : std::string(take(1));
    }
    add(Token::Type::string, value);
  }

  // Python's. An unknown one keeps its backslash.
  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char letter = peek(0);
    if (skip("\n")) return "";
    if (const size_t known = kLetters.find(letter); known != std::string_view::npos) {
      take(1);
      return {kMeanings[known]};
    }
    if (letter == 'N' || static_cast<uint8_t>(letter) >= 0x80) unsupported("this escape");
    const bool octal = letter >= '0' && letter <= '7';
    const size_t size = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (size == 0) return "\\";
    if (!octal) take(1);
    const std::string_view digits = rest_.substr(0, size);
    uint32_t code = 0;
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr;
    if (take(end - digits.data()).size() < size && !octal) fail("an escape is cut short");
    if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) fail("an escape is no character");
    return encode_character(static_cast<int32_t>(code));
  }

  std::string source_;
  std::string_view rest_;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  return Lexer(source, line).run();
}

}  // namespace varve::jinja
