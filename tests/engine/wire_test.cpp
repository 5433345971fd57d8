#include "engine/protocol/codec.h"
#include "engine/protocol/progress.h"
#include "engine/protocol/stop_strings.h"
#include "tests/support/property.h"
#include "tests/support/results.h"

namespace varve::wire {
namespace {

Submit example() {
  return {.id = 7,
          .tokens = {1, 2, 3},
          .prompt_tokens = 3,
          .sampling = {.seed = ~uint64_t{0}, .top_p = 0.5F, .logit_bias = {{4, -1}}},
          .stop_strings = {"", std::string("a\0b", 3)},
          .safe_mode = true};
}

TEST(Codec, MessagesSurviveBeingSplitAnywhere) {
  const std::string frames = encode(example()) + encode(Cancel{9});
  for (size_t split = 0; split <= frames.size(); ++split) {
    Decoder<ToEngine> decoder;
    std::vector<ToEngine> messages;
    for (const std::string& piece : {frames.substr(0, split), frames.substr(split)}) {
      decoder.feed(bytes_of(piece));
      while (auto message = must(decoder.next())) messages.push_back(*message);
    }
    ASSERT_EQ(messages.size(), 2U);
    const Submit& submit = std::get<Submit>(messages[0]);
    EXPECT_EQ(submit.tokens, example().tokens);
    EXPECT_EQ(submit.stop_strings, example().stop_strings);
    EXPECT_EQ(submit.sampling.seed, example().sampling.seed);
    EXPECT_EQ(submit.sampling.logit_bias.at(0).bias, -1);
    EXPECT_TRUE(submit.safe_mode);
    EXPECT_EQ(std::get<Cancel>(messages[1]).id, 9U);
  }
}

ToEngine draw_message() {
  const auto id = static_cast<RequestId>(draw(0, 1 << 20));
  if (draw_flag()) return Cancel{id};
  Submit submit{.id = id, .tokens = std::vector(draw(0, 20), draw(-1, 1 << 20))};
  submit.stop_strings.assign(draw(0, 3), std::string(draw(0, 9), static_cast<char>(draw(0, 255))));
  submit.pictures.resize(draw(0, 2), {.position = draw(0, 99)});
  submit.safe_mode = draw_flag();
  return submit;
}

// Encodes again all that is decoded of `frames`, which arrive in pieces of drawn sizes.
Result<std::string> pass_through(std::string_view frames) {
  Decoder<ToEngine> decoder;
  std::string encoded;
  while (!frames.empty()) {
    const std::string_view piece = frames.substr(0, draw(1, 150));
    frames.remove_prefix(piece.size());
    decoder.feed(bytes_of(piece));
    while (true) {
      VARVE_ASSIGN(const std::optional<ToEngine> message, decoder.next());
      if (!message) break;
      encoded += encode(*message);
    }
  }
  return encoded;
}

TEST(Codec, AnyMessagesComeBackEqualFromAnyPieces) {
  check_property(200, [] {
    std::string frames;
    for (int32_t count = draw(1, 4); count > 0; --count) frames += encode(draw_message());
    require(must(pass_through(frames)) == frames, "the messages have changed");
  });
}

TEST(Codec, ADamagedFrameNeverYieldsMoreThanItHolds) {
  check_property(500, [] {
    std::string frame = encode(example());
    const auto size = static_cast<int32_t>(frame.size());
    for (const auto [at, byte] : draw_rows(3, {size, 256})) frame[at] = static_cast<char>(byte);
    const Result<std::string> decoded = pass_through(frame);
    require(!decoded.ok() || decoded->size() <= frame.size(), "it was read past its end");
  });
}

TEST(Codec, MalformedFramesAreErrors) {
  const auto decode_with = [](size_t index, char byte) {
    std::string frame = encode(example());
    frame[index] = byte;
    Decoder<ToEngine> decoder;
    decoder.feed(bytes_of(frame));
    return decoder.next();
  };
  EXPECT_TRUE(fails_with(decode_with(3, 127), ErrorCode::internal, "the limit is"));
  EXPECT_TRUE(fails_with(decode_with(4, 99), ErrorCode::internal, "kind 99"));
  // The count of tokens.
  EXPECT_TRUE(fails_with(decode_with(16, 127), ErrorCode::internal, "malformed"));
}

TEST(StopStrings, TheCutDoesNotDependOnThePieces) {
  const std::string text = "a < b <e <end> and more";
  for (size_t size = 1; size <= text.size(); ++size) {
    StopStrings stops({"", "<end> and", "d>", "<end>"});
    std::string released;
    for (size_t first = 0; first < text.size(); first += size) {
      released += stops.feed(text.substr(first, size));
    }
    EXPECT_EQ(released, "a < b <e ");
    EXPECT_EQ(*stops.matched(), "<end>");
  }
}

TEST(StopStrings, APossibleStartIsHeldUntilTheEnd) {
  StopStrings stops({"<end>"});
  EXPECT_EQ(stops.feed("x <en"), "x ");
  EXPECT_EQ(stops.flush(), "<en");
  EXPECT_EQ(stops.matched(), nullptr);
}

TEST(Progress, UnitsOutliveAnEngineAndItsPlaceDoesNot) {
  std::vector<uint64_t> words(kProgressBytes / 8);
  const auto shared = std::as_writable_bytes(std::span(words));
  ProgressWriter writer(shared);
  writer.advance(5);
  writer.enter(Stage::prefill, 512);
  writer.at_layer(0);
  writer.waiting_for("a copy");
  EXPECT_EQ(to_string(read_progress(shared)), "prefill, layer 0, position 512, waiting for a copy");
  ProgressWriter(shared).advance(1);
  EXPECT_EQ(read_progress(shared).units, 6U);
  EXPECT_EQ(to_string(read_progress(shared)), "starting");
}

}  // namespace
}  // namespace varve::wire
