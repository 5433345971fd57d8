#include "engine/formats/synth/synth.h"

#include "engine/formats/gguf/model_file.h"
#include "engine/formats/gguf/tensors.h"
#include "engine/formats/gguf/vocabulary.h"
#include "engine/formats/synth/packs.h"
#include "tests/support/on_disk.h"

namespace varve::synth {
namespace {

struct Totals {
  uint64_t all = 0;
  uint64_t experts = 0;
};

Totals totals_of(std::string_view pack) {
  Recipe recipe = full(Architecture::qwen4exp);
  recipe.pack = pack;
  Totals totals;
  for (const auto& plan : must(plan_pack(recipe))) {
    const uint64_t bytes = must(gguf::tensor_bytes(plan.type, plan.shape));
    totals.all += bytes;
    if (plan.name.ends_with("_exps.weight")) totals.experts += bytes;
  }
  return totals;
}

TEST(Synth, PacksHaveThePublishedSizes) {
  EXPECT_EQ(totals_of("UD-Q4_K_XL").all, 111'323'630'080);
  const std::vector<std::tuple<std::string_view, double, double>> published_gb = {
      {"Q2_0", 66.41, 33.97},
      {"IQ2_XS", 68.02, 35.45},
      {"IQ3_XXS", 75.83, 42.91},
      {"iq3_s", 83.61, 50.29}};
  for (const auto& [pack, all, experts] : published_gb) {
    EXPECT_NEAR(totals_of(pack).all / 1e9, all, 0.05) << pack;
    EXPECT_NEAR(totals_of(pack).experts / 1e9, experts, 0.005) << pack;
  }
}

TEST(Synth, APublishedPackHasATypeForEachTensor) {
  const auto layers_with_two_types = [](bool one_type_a_layer) {
    Recipe recipe = full(Architecture::qwen4exp);
    recipe.pack = "IQ3_XXS";
    recipe.one_type_a_layer = one_type_a_layer;
    std::map<std::string, TensorType> types;
    for (const auto& plan : must(plan_pack(recipe))) types[plan.name] = plan.type;
    int count = 0;
    for (int layer = 0; layer < 48; ++layer) {
      count += types.at(fmt::format("blk.{}.ffn_gate_shexp.weight", layer)) !=
               types.at(fmt::format("blk.{}.ffn_up_shexp.weight", layer));
    }
    return count;
  };
  EXPECT_NEAR(layers_with_two_types(false), 31, 8);  // in the published file
  EXPECT_EQ(layers_with_two_types(true), 0);
}

TEST(Synth, AWrittenGeometryIsReadBack) {
  for (const arch::Features& features : arch::kArchitectures) {
    const arch::Geometry written = full(features.architecture).geometry;
    gguf::Metadata metadata = arch::metadata_of(written);
    metadata.set("tokenizer.ggml.tokens", std::vector<std::string>(written.vocabulary));
    const arch::Geometry read = must(arch::read_geometry(metadata));
    EXPECT_EQ(read.vocabulary, written.vocabulary);
    EXPECT_TRUE(arch::metadata_of(read).entries() == arch::metadata_of(written).entries())
        << features.name;
  }
}

TEST(Synth, TheBytesDependOnTheSeedAndNotOnTheOrderOfJobs) {
  on_disk([](FileSystem& files) {
    const auto bytes = [&](uint64_t seed, const JobRunner& run_jobs) {
      Recipe recipe = tiny(Architecture::qwen4exp);
      recipe.seed = seed;
      return must(read_file(files, must(write_model(files, "/m", recipe, run_jobs)), 16 * kMiB));
    };
    const JobRunner backwards = [](size_t count, const auto& job) {
      while (count > 0) must(job(--count));
      return Status();
    };
    EXPECT_TRUE(bytes(1, {}) == bytes(1, backwards));
    EXPECT_FALSE(bytes(1, {}) == bytes(2, {}));
  });
}

TEST(Synth, AFullModelCanBeWrittenWithoutWeights) {
  on_disk([](FileSystem& files) {
    Recipe recipe = full(Architecture::qwen4exp);
    recipe.weights = false;
    const std::string path = must(write_model(files, "/m.gguf", recipe));
    EXPECT_EQ(path, "/m-00001-of-00002.gguf");
    const gguf::ModelFile model = must(gguf::open_model(files, path));
    EXPECT_EQ(model.tensors.size(), 1224);
    EXPECT_EQ(must(model.files[1]->size()), 28'800'138'432);
    EXPECT_EQ(must(model.metadata.integers("qwen4exp.ple.head_offsets")).back(), 300'001'275);
    EXPECT_EQ(must(gguf::read_vocabulary(model.metadata)).bytes.size(), 248'320);
  });
}

TEST(Synth, TheMtpFileHasThePublishedTensors) {
  arch::Geometry geometry = full(Architecture::qwen4exp).geometry;
  geometry.mtp_layers = 1;
  geometry.mtp_alone = true;
  std::vector<std::string> names;
  for (const auto& tensor : arch::tensors_of(geometry)) names.push_back(tensor.name);
  EXPECT_THAT(names, testing::Contains(testing::StartsWith("blk.48.")).Times(26 + 6));
  EXPECT_EQ(names.size(), 26 + 6 + 2);
  EXPECT_EQ(must(arch::metadata_of(geometry).integer("qwen4exp.block_count")), 49);
}

}  // namespace
}  // namespace varve::synth
