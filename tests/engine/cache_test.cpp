#include <numeric>

#include "engine/cache/block_files.h"
#include "engine/cache/block_store.h"
#include "engine/cache/prefix_hashes.h"
#include "engine/seam/streams.h"
#include "tests/support/on_disk.h"

namespace varve::cache {
namespace {

constexpr Hash kModel{1, 2};
constexpr Hash kOtherModel{3, 4};
constexpr Hash kWeights{5, 6};
constexpr BlockKey kKey{{16, 0xAB, 0xCD}, 1};
constexpr std::string_view kContents = "12345678";
constexpr const char* kFolder = "/c/00000000000000020000000000000001";
constexpr const char* kName = "00000010-00000000000000cd00000000000000ab-0001.kv";

BlockFiles open(FileSystem& files, Hash model = kModel, uint64_t budget_bytes = 4000) {
  return must(BlockFiles::open(files, "/c", model, kContents.size(), budget_bytes));
}

Result<std::string> read(const BlockFiles& blocks, const BlockKey& key) {
  std::string contents(kContents.size(), '?');
  VARVE_TRY(blocks.read(key, kWeights, std::as_writable_bytes(std::span(contents))));
  return contents;
}

TEST(PrefixHashes, AMarkDependsOnTheModelAndOnEveryTokenBeforeIt) {
  const auto mark = [](Hash model, int32_t changed_position) {
    std::vector<int32_t> tokens(50);
    std::iota(tokens.begin(), tokens.end(), 0);
    tokens[changed_position] = -1;
    PrefixHashes hashes(model, 16);
    EXPECT_EQ(hashes.catch_up(std::span(tokens).first(20)).size(), 1U);
    const std::vector<Mark> page_ends = hashes.catch_up(tokens);
    EXPECT_EQ(page_ends.back(), hashes.at(tokens, 48));
    return hashes.at(tokens, 40);
  };
  EXPECT_EQ(mark(kModel, 40), mark(kModel, 49));
  EXPECT_NE(mark(kModel, 40), mark(kOtherModel, 40));
  for (int32_t position = 0; position < 40; ++position) {
    EXPECT_NE(mark(kModel, position), mark(kModel, 40));
  }
}

TEST(BlockStore, TheNextEngineFindsOnlyPublishedBlocksOfItsOwnModel) {
  std::vector<uint64_t> words(4096);
  const auto memory = std::as_writable_bytes(std::span(words));
  BlockStore store(memory, kModel, 1024);
  EXPECT_LE(store.offset_of(store.blocks()), memory.size());
  for (const int32_t block : {0, 1, 2}) {
    store.retract(block);
    store.publish({{{16 * (block + 1)}}, block});
  }
  store.retract(1);
  EXPECT_EQ(BlockStore::untouched_bytes(memory), memory.size() - store.offset_of(3));
  const std::vector<StoredBlock> found = BlockStore(memory, kModel, 1024).published();
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[1].block, 2);
  EXPECT_EQ(found[1].key.mark.position, 48);

  BlockStore other(memory, kOtherModel, 1024);
  other.retract(3);
  EXPECT_TRUE(other.published().empty());
}

// Format 2. The checksum was computed with the xxhash Python package.
TEST(BlockFiles, ReadsAndWritesTheDocumentedFormat) {
  on_disk([](FileSystem& files) {
    using namespace std::string_literals;
    const std::string expected =
        "varve-kv\2\0\0\0\0\0\0\0"s + "\5\0\0\0\0\0\0\0\6\0\0\0\0\0\0\0"s +
        "\xbe\x26\xc4\x67\xab\x5c\x35\x17\x0a\x6e\x7d\x09\x53\x24\x66\xe1"s +
        std::string(kContents);
    must(open(files).write(kKey, kWeights, bytes_of(kContents)));
    EXPECT_EQ(must(read_file(files, fmt::format("{}/{}", kFolder, kName), 100)), expected);
    const BlockFiles reopened = open(files);
    EXPECT_EQ(reopened.found(), std::vector{kKey});
    EXPECT_EQ(must(read(reopened, kKey)), kContents);
    must(reopened.write(kKey, {5, 7}, bytes_of(kContents)));
    EXPECT_TRUE(fails_with(read(reopened, kKey), ErrorCode::unsupported, "other weights"));
  });
}

TEST(BlockFiles, AnyDamageIsAnError) {
  on_disk([](FileSystem& files) {
    const BlockFiles blocks = open(files);
    const std::string path = fmt::format("{}/{}", kFolder, kName);
    must(blocks.write(kKey, kWeights, bytes_of(kContents)));
    const std::string whole = must(read_file(files, path, 100));
    for (size_t index = 0; index < whole.size(); ++index) {
      std::string flipped = whole;
      flipped[index] ^= 1;
      for (const std::string& damaged : {flipped, whole.substr(0, index)}) {
        must(write_file_atomically(files, path, damaged));
        EXPECT_TRUE(fails_with(read(blocks, kKey), ErrorCode::io, kName));
      }
    }
    std::string other_path = path;
    other_path[path.size() - 4] = '2';
    must(write_file_atomically(files, other_path, whole));
    EXPECT_FALSE(read(blocks, {kKey.mark, 2}).ok());
  });
}

TEST(BlockFiles, OtherModelsKeepAQuarterOfTheBudgetAndStrangeFilesStay) {
  on_disk([](FileSystem& files) {
    constexpr uint64_t kFileBytes = 56;
    for (int32_t part = 0; part < 10; ++part) {
      must(open(files).write({kKey.mark, part}, kWeights, bytes_of(kContents)));
    }
    must(write_file_atomically(files, fmt::format("{}/notes.txt", kFolder), "mine"));
    EXPECT_EQ(open(files, kOtherModel, 12 * kFileBytes).capacity(), 9);
    EXPECT_EQ(open(files).found().size(), 3U);
    EXPECT_TRUE(files.info(fmt::format("{}/notes.txt", kFolder)).ok());
  });
}

TEST(BlockFiles, AFullDiskLeavesNoFile) {
  on_disk(
      [](FileSystem& files) {
        const std::string large(kMiB, 'x');
        EXPECT_TRUE(
            fails_with(open(files).write(kKey, kWeights, bytes_of(large)), ErrorCode::disk_full));
        EXPECT_TRUE(must(files.list(kFolder)).empty());
      },
      kMiB / 2);
}

}  // namespace
}  // namespace varve::cache
