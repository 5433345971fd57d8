// A bug report: one Markdown file that people can read before they send it, and that
// read_recording() takes as it takes the recording in it.
#pragma once

#include <string>
#include <string_view>

#include "engine/seam/files.h"
#include "engine/seam/log.h"

namespace varve::recorder {

struct Report {
  std::string findings;  // about the machine
  std::string log;
  std::string recording;  // as its file has it, or empty
  std::string home;       // this folder is shown as ~
};

std::string to_markdown(const Report& report);
bool is_report(std::string_view bytes);
Result<std::string> recording_in_report(std::string_view report);

// Where servers and their engines keep the end of their log for a report.
std::string kept_log_path(const std::string& state);
// A line of the server's log, as it is kept. Where a request is refused or breaks, the reason may
// quote it, and is cut off.
std::string without_clients_text(const LogRecord& record);
// The newest lines; empty if there are none.
std::string read_kept_log(FileSystem& files, const std::string& state);

}  // namespace varve::recorder
