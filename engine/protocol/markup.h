// Tells where in an answer a marker such as </think> or <tool_call> would be quoted text, and not
// structure. The engine and the server both go by it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace varve::wire {

inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";
inline constexpr std::string_view kCallListOpen = "<|tool_call|>";
inline constexpr std::string_view kFunctionOpen = "<function=";
inline constexpr std::string_view kFunctionClose = "</function>";
inline constexpr std::string_view kBareCallOpen = R"({"name")";
inline constexpr std::string_view kSpace = " \t\r\n";

inline bool is_space(char byte) { return kSpace.find(byte) != std::string_view::npos; }

// Follows Markdown's code spans and fences, as loosely as models write them: a fence may be
// indented, and may open or close at the end of a line of other text. A span ends with its line.
class CodeWatch {
 public:
  enum class Event {
    none,
    closed,    // the span or fence has ended as it should
    unclosed,  // it has turned out to lack its end: its line is over, or another fence opens
  };

  // An event comes with the byte that settles it, which for a fence is its line break.
  Event feed(char byte);
  // For an answer that ends here.
  Event finish() { return feed('\n'); }

  // Of the last byte that was fed.
  bool in_span() const { return span_ > 0; }
  bool in_fence() const { return fence_.length > 0; }
  bool opens_span() const { return run_.letter == '`' && !in_span(); }
  // By another reading, code may still be open: a span may go on in its paragraph's next line, a
  // fence may have held another, and backticks at the end of a line may have been code.
  bool may_be_in_code() const { return has_open_span_ || has_unsure_fence_; }

 private:
  struct Run {
    char letter = 0;
    int64_t length = 0;
    bool starts_line = false;
  };

  Event end_run();
  Event end_line();

  Run run_;    // of backticks or tildes, up to the last byte
  Run fence_;  // that opened the fence
  int64_t span_ = 0;
  bool is_line_blank_ = true;
  Run candidate_;  // the line's last run that may open or close a fence
  bool candidate_has_info_ = false;
  bool has_open_span_ = false;
  bool has_unsure_fence_ = false;
};

// Whether a call is being written. It goes by the markers alone, and leaves the call's sense to the
// server.
class CallWatch {
 public:
  enum class Event { none, opened, closed };

  Event feed(char byte);
  // Is to be asked after feed(): in code, a marker opens nothing.
  void cancel() {
    is_open_ = awaits_body_ = false;
    brackets_ = {};
  }

  bool is_open() const { return is_open_; }
  // Nothing but white space has come since an opening tag that began its line.
  bool awaits_body() const { return awaits_body_; }
  // Nothing but white space has come since a call closed.
  bool has_just_closed() const { return has_just_closed_; }

 private:
  // A call in JSON that has no closing tag ends with its last bracket.
  struct Brackets {
    int64_t depth = 0;
    bool in_string = false;
    bool is_escaped = false;

    void feed(char byte);
  };

  std::string recent_;  // without white space
  size_t in_line_ = 0;  // how much of it stands on the last line
  bool is_open_ = false;
  bool is_tagged_ = false;
  bool has_just_closed_ = false;
  bool awaits_body_ = false;
  bool starts_bare_ = false;  // the whole answer may be a call
  Brackets brackets_;
};

// Both together: a marker in code opens no call, and what a call's values hold is not Markdown.
struct MarkupWatch {
  struct Events {
    CodeWatch::Event code = CodeWatch::Event::none;
    CallWatch::Event call = CallWatch::Event::none;
  };

  Events feed(char byte, bool may_call);
  bool in_code() const { return code.in_span() || code.in_fence(); }

  CodeWatch code;
  CallWatch calls;
};

}  // namespace varve::wire
