#include "server/schema/regex_syntax.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace varve::schema {
namespace {

constexpr int kMaxGroupDepth = 40;
constexpr size_t kMaxPatternBytes = 32'768;
constexpr int32_t kMaxRepeat = 1'000'000;

// Unicode's general categories, in the order of utf8proc's numbers.
constexpr std::string_view kCategories =
    "CnLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZpCcCfCsCo";

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Reading reading, Budget& budget)
      : text_(code_points(pattern)), reading_(reading), budget_(budget) {}

  Result<Regex> parse() {
    Regex regex = choice();
    if (at_ < text_.size()) fail("an unmatched parenthesis");
    if (!problem_.empty()) return Error{ErrorCode::unsupported, std::string(problem_)};
    return regex;
  }

 private:
  using Kind = Regex::Kind;

  void fail(std::string_view problem) {
    if (problem_.empty()) problem_ = problem;
    at_ = text_.size();
  }
  char32_t peek(size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : 0;
  }
  bool take(std::u32string_view prefix) {
    if (!std::u32string_view(text_).substr(at_).starts_with(prefix)) return false;
    at_ += prefix.size();
    return true;
  }
  // Up to `end`, which is taken too.
  std::string take_name(char32_t end) {
    std::string name;
    while (at_ < text_.size() && peek() != end) name += static_cast<char>(text_[at_++]);
    if (!take({&end, 1})) fail("a name that has no end");
    return name;
  }

  Regex choice() {
    Regex choice{Kind::choice};
    do {
      Regex& sequence = choice.parts.emplace_back();
      while (at_ < text_.size() && peek() != '|' && peek() != ')') {
        sequence.parts.push_back(repeated(atom()));
      }
    } while (take(U"|"));
    return choice;
  }

  Regex repeated(Regex atom) {
    Regex repeat{Kind::repeat};
    if (take(U"+")) {
      repeat.least = 1;
    } else if (take(U"?")) {
      repeat.most = 1;
    } else if (!take(U"*") && !take_counts(repeat)) {
      return atom;
    }
    take(U"?");  // a lazy repeat matches the same strings
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  std::optional<int32_t> take_count() {
    std::optional<int32_t> count;
    for (; peek() >= '0' && peek() <= '9'; ++at_) {
      count =
          std::min<int32_t>(count.value_or(0) * 10 + static_cast<int>(peek() - '0'), kMaxRepeat);
    }
    return count;
  }

  // A brace that opens no counts stands for itself.
  bool take_counts(Regex& repeat) {
    const size_t start = at_;
    if (!take(U"{")) return false;
    const std::optional<int32_t> least = take_count();
    const std::optional<int32_t> most = take(U",") ? take_count() : least;
    if ((!least && !most) || !take(U"}")) {
      at_ = start;
      return false;
    }
    repeat.least = least.value_or(0);
    repeat.most = most.value_or(Regex::kUnbounded);
    if (most && *most < repeat.least) fail("counts that are out of order");
    return true;
  }

  Regex atom() {
    if (take(U"(")) return group();
    if (take(U"$") || take(U"\\Z") || take(U"\\z")) return {Kind::end};
    if (take(U"^") || take(U"\\A")) return {Kind::start};
    if (take(U"\\b") || take(U"\\B")) fail("a word boundary");
    if (take(U"*") || take(U"+") || take(U"?")) fail("a repeat of nothing");
    Regex regex{Kind::characters};
    if (take(U".")) {
      regex.characters = all_but(reading_ == Reading::wide
                                     ? Characters{{'\n', '\n'}}
                                     : Characters{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    } else {
      regex.characters = take(U"[") ? bracket() : element(reading_);
    }
    if (!budget_.keep(regex.characters.size() * sizeof(CharacterRange))) fail("too many cases");
    return regex;
  }

  Regex group() {
    Regex group;
    if (take(U"?=")) {
      group.kind = Kind::ahead;
    } else if (take(U"?!")) {
      group.kind = Kind::not_ahead;
    } else if (take(U"?<=") || take(U"?<!")) {
      fail("a lookbehind");
    } else if (take(U"?<") || take(U"?P<")) {
      take_name('>');
    } else if (!take(U"?:") && take(U"?")) {
      fail("a flag");
    }
    if (++depth_ > kMaxGroupDepth) fail("groups that nest too deeply");
    const Reading outer = reading_;
    if (group.kind == Kind::not_ahead) reading_ = opposite(outer);
    group.parts.push_back(choice());
    reading_ = outer;
    --depth_;
    if (!take(U")")) fail("an unmatched parenthesis");
    return group;
  }

  Characters bracket() {
    const bool negated = take(U"^");
    const Reading reading = negated ? opposite(reading_) : reading_;
    const auto is_single = [](const Characters& set) {
      return set.size() == 1 && set[0].low == set[0].high;
    };
    Characters all;
    while (at_ < text_.size() && peek() != ']') {
      Characters next = element(reading);
      if (is_single(next) && peek() == '-' && peek(1) != ']') {
        ++at_;
        const Characters last = element(reading);
        if (is_single(last)) {
          next[0].high = last[0].high;
          if (next[0].low > next[0].high) fail("a range that is out of order");
        } else {
          all.push_back({'-', '-'});
          all.insert(all.end(), last.begin(), last.end());
        }
      }
      all.insert(all.end(), next.begin(), next.end());
      if (!budget_.work(next.size())) fail("too many cases");
    }
    if (!take(U"]")) fail("an unmatched bracket");
    all = normalised(std::move(all));
    return negated ? all_but(all) : all;
  }

  // One character, or an escape for a class of them.
  Characters element(Reading reading) {
    const bool is_escape = take(U"\\");
    if (at_ == text_.size()) {
      fail("an unexpected end");
      return {};
    }
    const char32_t letter = text_[at_++];
    if (is_escape && std::u32string_view(U"dswp").find(letter) != std::u32string_view::npos) {
      return named_class(letter, reading);
    }
    if (is_escape && std::u32string_view(U"DSWP").find(letter) != std::u32string_view::npos) {
      return all_but(named_class(letter - 'A' + 'a', opposite(reading)));
    }
    const char32_t character = is_escape ? escaped(letter) : letter;
    return {{character, character}};
  }

  char32_t escaped(char32_t letter) {
    constexpr std::u32string_view kLetters = U"0btnvfr";
    constexpr std::array<char32_t, 7> kMeanings = {0, '\b', '\t', '\n', '\v', '\f', '\r'};
    if (const size_t index = kLetters.find(letter); index != std::u32string_view::npos) {
      return kMeanings[index];
    }
    if (letter == 'x') return take_hex(2);
    if (letter == 'u' && take(U"{")) {
      const char32_t point = take_hex(std::min<size_t>(text_.find('}', at_) - at_, 6));
      if (!take(U"}") || point > kLastCharacter) fail("an invalid escape");
      return point;
    }
    if (letter == 'u') {
      const char32_t unit = take_hex(4);
      if ((unit & 0xFC00) != 0xD800 || !take(U"\\u")) return unit;
      return 0x10000 + ((unit & 0x3FF) << 10) + (take_hex(4) & 0x3FF);
    }
    if ((letter >= '1' && letter <= '9') || letter == 'k') fail("a back reference");
    if ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') fail("an unknown escape");
    return letter;
  }

  char32_t take_hex(size_t digits) {
    char32_t number = 0;
    for (; digits > 0 && problem_.empty(); --digits) {
      const size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(peek());
      if (digit == std::u32string_view::npos) {
        fail("an invalid escape");
      } else {
        number = number * 16 + (digit < 16 ? digit : digit - 6);
        ++at_;
      }
    }
    return number;
  }

  Characters named_class(char32_t letter, Reading reading) {
    const bool wide = reading == Reading::wide;
    if (letter == 'd') return wide ? category("Nd") : Characters{{'0', '9'}};
    if (letter == 'p') return category(take(U"{") ? take_name('}') : "");
    if (letter == 's') {
      Characters spaces = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                           {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                           {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
      if (wide) spaces.insert(spaces.end(), {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}});
      return normalised(std::move(spaces));
    }
    Characters word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (!wide) return word;
    for (const char* name : {"L", "N"}) {
      const Characters& more = category(name);
      word.insert(word.end(), more.begin(), more.end());
    }
    return normalised(std::move(word));
  }

  // Such as "Lu", or "L" for all letters.
  const Characters& category(const std::string& name) {
    const auto [entry, is_new] = categories_.try_emplace(name);
    Characters& characters = entry->second;
    if (!is_new) return characters;
    uint32_t wanted = 0;
    for (size_t number = 0; !name.empty() && 2 * number < kCategories.size(); ++number) {
      if (kCategories.substr(2 * number, 2).starts_with(name)) wanted |= 1U << number;
    }
    if (wanted == 0) fail("an unknown Unicode property");
    // From here on there are only format characters, variation selectors and private use.
    constexpr char32_t kEndOfScripts = 0x33480;
    if (!budget_.work(kEndOfScripts / 8)) fail("too many cases");
    for (char32_t point = 0; problem_.empty() && point < kEndOfScripts; ++point) {
      if ((wanted >> utf8proc_category(static_cast<utf8proc_int32_t>(point)) & 1) == 0) continue;
      if (characters.empty() || characters.back().high + 1 != point) characters.push_back({point});
      characters.back().high = point;
    }
    return characters;
  }

  std::u32string text_;
  size_t at_ = 0;
  Reading reading_;
  Budget& budget_;
  int depth_ = 0;
  std::map<std::string, Characters> categories_;
  std::string_view problem_;
};

}  // namespace

Result<Regex> parse_regex(std::string_view pattern, Reading reading, Budget& budget) {
  if (pattern.size() > kMaxPatternBytes) {
    return make_error(ErrorCode::unsupported, "more than {} bytes", kMaxPatternBytes);
  }
  return RegexParser(pattern, reading, budget).parse();
}

}  // namespace varve::schema
