#include "engine/protocol/json_writer.h"
#include "server/recorder/schema.h"

namespace varve::recorder {
namespace {

using supervisor::Decision;
using wire::gist_of;
using wire::json_line;

std::vector<Decision> without_logs(std::vector<Decision> decisions) {
  std::erase_if(decisions, [](const Decision& decision) {
    return std::holds_alternative<supervisor::decision::Log>(decision);
  });
  return decisions;
}

}  // namespace

std::string to_line(const Header& header) {
  return json_line("varve_recording", kFormatVersion, "header", header);
}

std::string to_line(const supervisor::State& state) { return json_line("state", state); }
std::string to_line(const Reading& reading) { return json_line("reading", reading); }
std::string to_line(const Evidence& evidence) { return json_line("evidence", evidence); }

std::string to_line(const supervisor::Event& event, const std::vector<Decision>& decisions) {
  return json_line("time_ns", event.time, "event", event.what, "decisions",
                   without_logs(decisions));
}

std::string gist(const supervisor::Event& event) { return gist_of(event.what); }
std::string gist(const std::vector<Decision>& decisions) {
  return gist_of(without_logs(decisions));
}

}  // namespace varve::recorder
