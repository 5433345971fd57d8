#include "server/schema/lark.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <vector>

namespace varve::schema {
namespace {

using Words = std::span<const std::string_view>;

constexpr int kMaxLarkDepth = 32;
// Rules that use each other twice would otherwise make the pattern exponentially long.
constexpr size_t kPatternBytesPerByte = 16;
constexpr size_t kPatternBytesBesides = 1024;

// What `%import common.NAME` brings.
constexpr auto kCommonTerminals = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"DIGIT", "[0-9]"},
    {"HEXDIGIT", "[0-9a-fA-F]"},
    {"INT", "[0-9]+"},
    {"SIGNED_INT", "[-+]?[0-9]+"},
    {"DECIMAL", R"([0-9]+\.[0-9]*|\.[0-9]+)"},
    {"FLOAT", R"([0-9]+[eE][-+]?[0-9]+|([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)"},
    {"NUMBER", R"(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)"},
    {"SIGNED_NUMBER", R"([-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)"},
    {"ESCAPED_STRING", R"("([^"\\\n]|\\.)*")"},
    {"LCASE_LETTER", "[a-z]"},
    {"UCASE_LETTER", "[A-Z]"},
    {"LETTER", "[a-zA-Z]"},
    {"WORD", "[a-zA-Z]+"},
    {"CNAME", "[a-zA-Z_][a-zA-Z0-9_]*"},
    {"WS_INLINE", R"([ \t]+)"},
    {"WS", R"([ \t\f\r\n]+)"},
    {"CR", R"(\r)"},
    {"LF", R"(\n)"},
    {"NEWLINE", R"((\r?\n)+)"},
});

constexpr std::string_view kNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

bool is_name(std::string_view word) { return word.find_first_of(kNameLetters) == 0; }

size_t length_of_word(std::string_view text) {
  if (text.starts_with("->") || text.starts_with("..")) return 2;
  if (text[0] == '{') return std::min(text.find('}'), text.size() - 1) + 1;
  size_t end = 1;
  if (text[0] == '"' || text[0] == '/') {
    for (; end < text.size() && text[end] != text[0]; ++end) end += text[end] == '\\' ? 1 : 0;
    ++end;  // flags may follow
  } else if (!is_name(text) && text[0] != '%') {
    return 1;
  }
  return std::min(
      text.find_first_not_of(text[0] == '"' || text[0] == '/' ? "imslux" : kNameLetters, end),
      text.size());
}

// A line that starts with a bar belongs to the statement before it.
std::vector<std::vector<std::string_view>> statements_of(std::string_view text) {
  std::vector<std::vector<std::string_view>> statements;
  for (bool starts_line = true; !text.empty();) {
    size_t length = 1;
    if (text[0] == '#' || text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (text[0] == '\n') {
      starts_line = true;
    } else if (text[0] != ' ' && text[0] != '\t' && text[0] != '\r') {
      if (statements.empty() || (starts_line && text[0] != '|')) statements.emplace_back();
      starts_line = false;
      length = length_of_word(text);
      statements.back().push_back(text.substr(0, length));
    }
    text.remove_prefix(length);
  }
  return statements;
}

class LarkReader {
 public:
  explicit LarkReader(std::string_view grammar)
      : statements_(statements_of(grammar)), most_bytes_(most_pattern_bytes(grammar)) {}

  Result<std::string> read() {
    for (const Words statement : statements_) VARVE_TRY(note(statement));
    VARVE_TRY(write_ignored());
    VARVE_TRY(write_name("start", false));
    return std::move(pattern_);
  }

 private:
  struct Definition {
    Words words;
    std::string_view pattern;  // of an imported terminal
    bool is_being_written = false;
  };

  static Error unreadable(Words words) {
    return make_error(ErrorCode::unsupported, "something that varve cannot read at '{:.40}'",
                      words.empty() ? "the end of a line" : words[0]);
  }

  static bool take(Words& words, std::string_view word) {
    if (words.empty() || words[0] != word) return false;
    words = words.subspan(1);
    return true;
  }

  static std::string_view take_any(Words& words) {
    return words.empty() ? "" : std::exchange(words, words.subspan(1))[0];
  }

  Status note(Words words) {
    if (take(words, "%import")) return note_import(words);
    if (take(words, "%ignore")) {
      ignored_.push_back(words);
      return {};
    }
    // These marks, and a priority, shape only the parse tree.
    if (!take(words, "?")) take(words, "!");
    if (words.empty() || !is_name(words[0])) return unreadable(words);
    Definition& definition = definitions_[take_any(words)];
    if (take(words, ".")) take_any(words);
    if (!take(words, ":")) return unreadable(words);
    definition.words = words;
    return {};
  }

  Status note_import(Words words) {
    if (!take(words, "common")) return unreadable(words);
    while (!words.empty()) {
      const std::string_view name = take_any(words);
      if (!is_name(name)) continue;
      const auto* row =
          std::ranges::find(kCommonTerminals, name, [](const auto& one) { return one.first; });
      if (row == kCommonTerminals.end()) return unreadable({&name, 1});
      definitions_[take(words, "->") ? take_any(words) : name].pattern = row->second;
    }
    return {};
  }

  Status write_ignored() {
    if (ignored_.empty()) return {};
    pattern_ += '(';
    for (Words words : ignored_) {
      VARVE_TRY(write_choice(words, true, ""));
      pattern_ += '|';
    }
    pattern_.back() = ')';
    pattern_ += '*';
    return {};
  }

  Status write_name(std::string_view name, bool in_terminal) {
    const auto found = definitions_.find(name);
    if (found == definitions_.end()) {
      return make_error(ErrorCode::unsupported, "no definition of '{:.40}'", name);
    }
    Definition& definition = found->second;
    if (std::exchange(definition.is_being_written, true)) {
      return make_error(ErrorCode::unsupported, "the recursive rule '{:.40}'", name);
    }
    if (Words words = definition.words; definition.pattern.empty()) {
      VARVE_TRY(write_choice(words, in_terminal, ""));
    } else {
      pattern_ += fmt::format("({})", definition.pattern);
    }
    definition.is_being_written = false;
    return {};
  }

  // As a group. It takes the words up to `closing`, or else all.
  Status write_choice(Words& words, bool in_terminal, std::string_view closing) {
    if (++depth_ > kMaxLarkDepth)
      return Error{ErrorCode::unsupported, "rules that nest too deeply"};
    pattern_ += '(';
    while (closing.empty() ? !words.empty() : !take(words, closing)) {
      if (pattern_.size() > most_bytes_ || ++steps_ > most_bytes_) {
        return Error{ErrorCode::unsupported, "too many cases"};
      }
      if (take(words, "|")) {
        pattern_ += '|';
      } else if (take(words, "->")) {
        take_any(words);
      } else {
        VARVE_TRY(write_atom(words, in_terminal));
        write_repeat(words);
      }
    }
    pattern_ += ')';
    --depth_;
    return {};
  }

  Status write_atom(Words& words, bool in_terminal) {
    if (take(words, "(")) return write_choice(words, in_terminal, ")");
    if (take(words, "[")) {
      VARVE_TRY(write_choice(words, in_terminal, "]"));
      pattern_.insert(pattern_.size() - 1, "|");
      return {};
    }
    if (words.empty()) return unreadable(words);
    if (is_name(words[0]) &&
        words[0].find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") == words[0].npos) {
      return write_name(take_any(words), in_terminal);
    }
    // What is ignored may follow each terminal of a rule.
    pattern_ += '(';
    VARVE_TRY(is_name(words[0]) ? write_name(take_any(words), true) : write_literal(words));
    if (!in_terminal) VARVE_TRY(write_ignored());
    pattern_ += ')';
    return {};
  }

  Status write_literal(Words& words) {
    const std::string_view word = words[0];
    const size_t end = word.rfind(word[0]);
    const std::string_view flags = word.substr(end + 1);
    if (end == 0 || (word[0] != '"' && word[0] != '/') ||
        (!flags.empty() && (word[0] != '"' || flags != "i"))) {
      return unreadable(words);
    }
    take_any(words);
    const std::string_view content = word.substr(1, end - 1);
    if (word[0] == '/') {
      pattern_ += fmt::format("({})", content);
    } else if (take(words, "..")) {
      const std::string_view last = take_any(words);
      if (last.size() < 3 || last[0] != '"') return unreadable({&last, 1});
      pattern_ += fmt::format("[{}-{}]", escaped(content, false),
                              escaped(last.substr(1, last.size() - 2), false));
    } else {
      pattern_ += escaped(content, !flags.empty());
    }
    return {};
  }

  // A string's escapes, such as \n and \x41, mean the same in a pattern.
  static std::string escaped(std::string_view text, bool any_case) {
    std::string pattern;
    for (size_t at = 0; at < text.size(); ++at) {
      const char byte = text[at];
      const auto small = static_cast<char>(byte | 0x20);
      if (byte == '\\' && text.substr(at + 1, 1).find_first_of("\\\"nrtfxu") == 0) {
        pattern += text.substr(at++, 2);
      } else if (any_case && small >= 'a' && small <= 'z') {
        pattern += {'[', small, static_cast<char>(small - 0x20), ']'};
      } else {
        if (std::string_view("\\^$.|?*+-()[]{}").find(byte) != std::string_view::npos)
          pattern += '\\';
        pattern += byte;
      }
    }
    return pattern;
  }

  void write_repeat(Words& words) {
    if (take(words, "~")) {
      pattern_.append("{").append(take_any(words));
      if (take(words, "..")) pattern_.append(",").append(take_any(words));
      pattern_ += '}';
    } else if (!words.empty() && words[0].find_first_of("?*+{") == 0) {
      std::ranges::remove_copy(take_any(words), std::back_inserter(pattern_), ' ');
    }
  }

  std::vector<std::vector<std::string_view>> statements_;
  size_t most_bytes_;
  std::map<std::string_view, Definition> definitions_;
  std::vector<Words> ignored_;
  std::string pattern_;
  size_t steps_ = 0;
  int depth_ = 0;
};

}  // namespace

size_t most_pattern_bytes(std::string_view grammar) {
  return kPatternBytesBesides + kPatternBytesPerByte * grammar.size();
}

Result<std::string> lark_to_pattern(std::string_view grammar) { return LarkReader(grammar).read(); }

}  // namespace varve::schema
