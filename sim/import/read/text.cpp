#include "sim/import/read/text.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

namespace varve::importer {
namespace {

constexpr size_t kSampleBytes = 1024;

std::string as_utf8(std::string_view bytes) {
  const auto size = static_cast<int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status);
  std::string text;
  return icu::UnicodeString(bytes.data(), size, marked != nullptr ? marked : "UTF-8")
      .toUTF8String(text);
}

std::string without_controls(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("\x1b[")) {
      at = std::min(text.size(), text.find_first_not_of("0123456789;?", at + 2));
    } else if (text[at] == '\r') {
      const std::string_view rest = text.substr(at + 1);
      const bool ends_twice = rest.starts_with('\n') || rest.starts_with("\r\n");
      if (!ends_twice) plain += '\n';
    } else {
      plain += text[at] == '\t' ? ' ' : text[at];
    }
  }
  return plain;
}

bool is_binary(std::string_view text) {
  const std::string_view sample = text.substr(0, kSampleBytes);
  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\n'; };
  return std::ranges::count_if(sample, is_control) * 20 > std::ssize(sample);
}

}  // namespace

Result<std::string> plain_text(std::string_view bytes) {
  std::string text = as_utf8(bytes);
  // A file system pads a log that a crash cut short with NUL, and PowerShell's >> adds UTF-16 to
  // any file, where every other byte of ASCII is NUL.
  std::erase(text, '\0');
  text = without_controls(text);
  if (is_binary(text)) {
    return Error{ErrorCode::invalid_input, "it is not text; unpack it first if it is an archive"};
  }
  boost::replace_all(text, "\xEF\xBB\xBF", "");
  boost::replace_all(text, "\xC2\xA0", " ");
  return text;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

}  // namespace varve::importer
