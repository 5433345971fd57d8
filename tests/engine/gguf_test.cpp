#include "engine/formats/gguf/vocabulary.h"
#include "engine/formats/gguf/writer.h"
#include "tests/support/on_disk.h"
#include "tests/support/property.h"

namespace varve::gguf {
namespace {

using testing::ElementsAre;

Metadata sample_metadata() {
  Metadata metadata;
  metadata.set("small", uint8_t{7});
  metadata.set("huge", UINT64_MAX);
  metadata.set("ratio", 0.5F);
  metadata.set("flags", std::vector{true, false});
  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.tokens", std::vector<std::string>{"Ġa", "<|é|>", "<é>", "[PAD3]"});
  metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>{1, 3, 4, 5});
  return metadata;
}

Result<std::string> write_sample(FileSystem& files,
                                 const std::function<Status(const ModelFile&)>& fill,
                                 uint64_t rows = 2, size_t last_file = 0) {
  const std::vector<TensorPlan> tensors = {{"blocks", TensorType::q8_0, {64, 3}},
                                           {"floats", TensorType::f32, {8, rows}, last_file}};
  return write_model(files, "/model.gguf", sample_metadata(), tensors, fill);
}

Status leave_holes(const ModelFile& /*model*/) { return {}; }

std::string sample_bytes(FileSystem& files) {
  return must(read_file(files, must(write_sample(files, leave_holes)), kMiB));
}

Result<ModelFile> open_bytes(FileSystem& files, std::string_view bytes) {
  must(write_file_atomically(files, "/changed.gguf", bytes));
  return open_model(files, "/changed.gguf");
}

TEST(Metadata, TakesAnyWidthAndNamesTheKeyThatIsWrong) {
  const Metadata metadata = sample_metadata();
  EXPECT_EQ(must(metadata.integer("small")), 7);
  EXPECT_EQ(must(metadata.number("small")), 7);
  EXPECT_EQ(must(metadata.number("ratio", 2)), 0.5);
  EXPECT_EQ(must(metadata.integer("absent", 3)), 3);
  EXPECT_THAT(must(metadata.integers("flags")), ElementsAre(1, 0));
  EXPECT_TRUE(
      fails_with(metadata.integer("absent"), ErrorCode::invalid_input, "'absent' is missing"));
  EXPECT_TRUE(fails_with(metadata.integer("huge"), ErrorCode::invalid_input, "'huge'"));
  EXPECT_TRUE(fails_with(metadata.integer("ratio", 1), ErrorCode::invalid_input, "not an integer"));
  EXPECT_TRUE(fails_with(metadata.text("small", ""), ErrorCode::invalid_input, "not text"));
}

TEST(Vocabulary, SpellsEveryByte) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  EXPECT_EQ(must(unspell_bytes(spell_bytes(bytes))), bytes);
  EXPECT_EQ(spell_bytes(" a\n\xAD\xFF"), "ĠaĊŃÿ");
  for (const std::string_view outside : {" ", "世", "\xC4", "ń"}) {
    EXPECT_FALSE(unspell_bytes(outside).ok()) << outside;
  }
}

TEST(Vocabulary, KeepsAddedTokensAsTheyAreWritten) {
  Metadata metadata = sample_metadata();
  const Vocabulary vocabulary = must(read_vocabulary(metadata));
  EXPECT_THAT(vocabulary.bytes, ElementsAre(" a", "<|é|>", "<é>", ""));
  EXPECT_EQ(vocabulary.answer_bytes(1), "");

  metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>{1});
  EXPECT_TRUE(fails_with(read_vocabulary(metadata), ErrorCode::invalid_input, "4 tokens but 1"));
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  EXPECT_TRUE(fails_with(read_vocabulary(metadata), ErrorCode::unsupported, "'llama'"));
}

TEST(Reader, RefusesEveryTruncation) {
  on_disk([](FileSystem& files) {
    const std::string whole = sample_bytes(files);
    EXPECT_TRUE(open_bytes(files, whole).ok());
    for (size_t size = 4; size < whole.size(); ++size) {
      EXPECT_TRUE(fails_with(open_bytes(files, whole.substr(0, size)), ErrorCode::invalid_input,
                             "truncated"))
          << size;
    }
  });
}

TEST(Reader, AcceptsNoDamageThatPutsATensorOutsideTheFile) {
  on_disk([](FileSystem& files) {
    const std::string whole = sample_bytes(files);
    int accepted = 0;
    check_property(5000, [&] {
      std::string damaged = whole;
      // Half of the new bytes are 0xFF, which makes counts and offsets huge.
      const auto size = static_cast<int32_t>(whole.size());
      for (const auto [at, byte] : draw_rows(draw(1, 4), {size, 512})) {
        damaged[at] = static_cast<char>(std::min(byte, 0xFF));
      }
      const Result<ModelFile> model = open_bytes(files, damaged);
      if (!model.ok()) return;
      ++accepted;
      (void)read_vocabulary(model->metadata);
      for (const auto& [name, tensor] : model->tensors) {
        require(tensor.offset <= whole.size() && tensor.bytes <= whole.size() - tensor.offset,
                "a tensor lies outside the file");
      }
    });
    EXPECT_THAT(accepted, testing::AllOf(testing::Gt(100), testing::Lt(4900)));
  });
}

TEST(Writer, LeavesTheOldModelAndNothingElseWhenTheDiskFills) {
  const auto body = [](FileSystem& files) {
    const std::string old = sample_bytes(files);
    const auto fill = [](const ModelFile& model) {
      const Tensor& tensor = model.tensors.at("floats");
      return write_tensor(model, tensor, 0, std::vector(tensor.bytes, std::byte{1}));
    };
    for (const size_t last_file : {0, 1}) {
      EXPECT_TRUE(fails_with(write_sample(files, fill, 100'000, last_file), ErrorCode::disk_full));
      EXPECT_EQ(must(files.list("/")).size(), 1);
      EXPECT_EQ(must(read_file(files, "/model.gguf", kMiB)), old);
    }
  };
  on_disk(body, kMiB);
}

TEST(Writer, RefusesASecondWriterOfTheSamePath) {
  on_disk([](FileSystem& files) {
    const std::string path = must(write_sample(files, [&](const ModelFile&) {
      EXPECT_TRUE(fails_with(write_sample(files, leave_holes), ErrorCode::in_use));
      return Status();
    }));
    EXPECT_TRUE(open_model(files, path).ok());
  });
}

}  // namespace
}  // namespace varve::gguf
