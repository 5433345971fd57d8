#include "sim/clients/apis.h"
#include "tests/support/results.h"

namespace varve::sim {
namespace {

std::string stream_of(const std::vector<std::string>& events) {
  std::string body;
  for (const std::string& event : events) body += "data: " + event + "\n\n";
  return body;
}

TEST(Replies, AStreamThatAnSdkWouldRefuseIsMalformed) {
  const std::string role = R"({"choices":[{"delta":{"role":"assistant"},"finish_reason":null}]})";
  const std::string text = R"({"choices":[{"delta":{"content":"hi"},"finish_reason":null}]})";
  const std::string stop = R"({"choices":[{"delta":{},"finish_reason":"stop"}]})";
  const std::string created = R"({"type":"response.created","sequence_number":0})";
  const std::string start = R"({"type":"message_start"})";

  const Reply good = read_reply(Api::chat, true, true, stream_of({role, text, stop, "[DONE]"}));
  EXPECT_EQ(good.malformed + good.text, "hi");
  EXPECT_TRUE(good.finished);

  const std::vector<std::tuple<Api, std::string, std::string>> cases = {
      {Api::chat, stream_of({text}), "role"},
      {Api::chat, stream_of({role, "[DONE]"}), "before a finish reason"},
      {Api::chat, stream_of({role, stop, text}), "follows the finish"},
      {Api::chat, stream_of({role, stop, "[DONE]", "[DONE]"}), "follows the ending"},
      {Api::chat, stream_of({"{\"choices\":\"\xE6\xAD\"}"}), "UTF-8"},
      {Api::chat, stream_of({role}) + "data: {", "inside an event"},
      {Api::responses, stream_of({created, created}), "not first"},
      {Api::responses,
       stream_of({created, R"({"type":"response.output_text.delta","sequence_number":1})"}),
       "no item"},
      {Api::messages, stream_of({start, R"({"type":"message_stop"})"}), "too early"},
      {Api::messages, stream_of({start, R"({"type":"content_block_delta"})"}), "no block"},
  };
  for (const auto& [api, body, words] : cases) {
    EXPECT_THAT(read_reply(api, true, true, body).malformed, testing::HasSubstr(words));
  }
}

}  // namespace
}  // namespace varve::sim
