#include "server/hub/flash_next.h"

#include <array>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/split.hpp>
#include <vector>

#include "engine/formats/gguf/mtp_file.h"

namespace varve::hub {
namespace {

constexpr std::string_view kIsta = "ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-GGUF";
constexpr std::string_view kUnsloth = "unsloth/Qwen3.8-Flash-Next-GGUF";
constexpr std::string_view kEncoderFile = "mmproj-Qwen3.8-Flash-Next-BF16.gguf";  // ISTA's

// A pack's files are found by its type, since publishers split them anew now and then.
struct Publisher {
  std::string_view repository;
  std::string_view types;    // with spaces between them
  std::string_view variant;  // of a model other than Qwen's own: the pack is VARIANT-TYPE
  std::string_view own_encoder;
  bool takes_mtp = true;

  std::vector<std::string> type_list() const {
    std::vector<std::string> list;
    boost::split(list, types, boost::is_any_of(" "));
    return list;
  }
  std::string pack_of(const std::string& type) const {
    return variant.empty() ? type : fmt::format("{}-{}", variant, type);
  }
};

constexpr auto kPublishers = std::to_array<Publisher>({
    {kIsta, "Q2_0 IQ2_XS IQ3_XXS IQ3_S"},
    {kUnsloth,
     "UD-IQ1_S UD-IQ1_M UD-Q2_0 UD-IQ2_XS UD-Q2_K_XL UD-IQ3_XXS UD-Q3_K_XL UD-IQ4_XS UD-Q4_K_XL "
     "UD-Q5_K_XL UD-Q6_K_XL Q8_0 BF16"},
    {"ggml-org/Qwen3.8-Flash-Next-GGUF", "Q2_K IQ4_NL"},
    // It has half the experts of the MTP layer.
    {"ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-Coder-GGUF", "IQ1_M", "coder", "", false},
    {"ukisai/Swift-1.5-Qwen3.8-Flash-Next-GSQ-RCO-GGUF", "Q2_0 IQ2_XS IQ3_XXS IQ3_S", "swift",
     "mmproj-Swift-Qwen3.8-Flash-Next-BF16.gguf"},
});

ModelName file_in(std::string_view repository, std::string_view file) {
  return {.repository = std::string(repository), .file = std::string(file)};
}

Bundle bundle_of(const Publisher& publisher, const std::string& type) {
  Bundle bundle{.model = {.repository = std::string(publisher.repository), .pack = type}};
  if (publisher.takes_mtp) bundle.mtp = *parse_model_name(gguf::kFlashNextMtpName, "");
  bundle.mmproj = publisher.own_encoder.empty()
                      ? file_in(kIsta, kEncoderFile)
                      : file_in(publisher.repository, publisher.own_encoder);
  return bundle;
}

}  // namespace

Result<Bundle> parse_bundle_name(std::string_view text, std::string_view pack) {
  if (text.substr(0, text.find(':')) != "flash-next") {
    VARVE_ASSIGN(ModelName model, parse_model_name(text, pack));
    return Bundle{std::move(model)};
  }
  VARVE_ASSIGN(const std::string chosen, take_pack(text, pack));
  std::string choices;
  for (const Publisher& publisher : kPublishers) {
    for (const std::string& type : publisher.type_list()) {
      const std::string name = publisher.pack_of(type);
      if (boost::iequals(name, chosen)) return bundle_of(publisher, type);
      choices += fmt::format("\n  flash-next:{:15}{}", name, publisher.repository);
    }
  }
  return make_error(ErrorCode::invalid_input, "choose a pack; 'varve doctor' recommends one:{}",
                    choices);
}

std::string flash_next_name_of(const ModelName& model) {
  for (const Publisher& publisher : kPublishers) {
    if (publisher.repository != model.repository || model.revision != "main") continue;
    for (const std::string& type : publisher.type_list()) {
      if (type == model.pack) return "flash-next:" + publisher.pack_of(type);
    }
  }
  return "";
}

// The longest, since UD-IQ3_XXS has IQ3_XXS in it.
std::string flash_next_pack_in(std::string_view path) {
  std::string longest;
  for (const Publisher& publisher : kPublishers) {
    for (const std::string& type : publisher.type_list()) {
      const bool is_named =
          boost::icontains(path, type) && boost::icontains(path, publisher.variant);
      if (is_named && publisher.pack_of(type).size() > longest.size()) {
        longest = publisher.pack_of(type);
      }
    }
  }
  return longest;
}

}  // namespace varve::hub
