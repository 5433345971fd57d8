#include "sim/profiles/profile.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

namespace varve::sim {
namespace {

using nlohmann::json;

constexpr int32_t kVersion = 1;
constexpr uint64_t kMostMiB = uint64_t{1} << 24;
constexpr uint64_t kMostFileBytes = 64 << 10;
constexpr size_t kMostGpus = 16;

constexpr std::pair<std::string_view, std::string_view> kTexts[] = {
#include "profile_texts.inc"
};

// Reads one object's fields, and keeps the first complaint.
class Fields {
 public:
  Fields(const json& object, std::string prefix, std::optional<Error>& error)
      : object_(object), prefix_(std::move(prefix)), error_(error) {}

  const json& at(const std::string& key) {
    known_.insert(key);
    const auto found = object_.find(key);
    return found == object_.end() ? missing_ : *found;
  }

  std::string text(const std::string& key) {
    if (at(key).is_string()) return at(key).get<std::string>();
    complain(key, "must be a string");
    return "";
  }

  // False for `first`, true for `second`.
  bool either(const std::string& key, std::string_view first, std::string_view second) {
    const std::string value = at(key).is_string() ? text(key) : "";
    if (value != first && value != second)
      complain(key, fmt::format("must be \"{}\" or \"{}\"", first, second));
    return value == second;
  }

  uint64_t whole(const std::string& key, uint64_t least, uint64_t most) {
    const json& value = at(key);
    if (value.is_null() && least == 0) return 0;
    if (value.is_number_unsigned() && value >= least && value <= most) return value.get<uint64_t>();
    complain(key, fmt::format("must be a whole number from {} to {}", least, most));
    return least;
  }

  double rate(const std::string& key) {
    const json& value = at(key);
    if (value.is_number() && value >= 0.001 && value <= 1e6) return value.get<double>();
    complain(key, "must be a number from 0.001 to 1000000");
    return 1;
  }

  void complain(std::string_view key, std::string_view problem) {
    if (!error_) error_ = make_error(ErrorCode::invalid_input, "'{}{}' {}", prefix_, key, problem);
  }

  void refuse_others() {
    for (const auto& item : object_.items()) {
      if (!known_.contains(item.key())) complain(item.key(), "is not a key of a profile");
    }
  }

 private:
  const json& object_;
  const json missing_;
  std::string prefix_;
  std::optional<Error>& error_;
  std::set<std::string> known_;
};

CpuProfile read_cpu(Fields fields) {
  CpuProfile cpu = {.name = fields.text("name"),
                    .cores = static_cast<int32_t>(fields.whole("cores", 1, 1024)),
                    .ram_gb_s = fields.rate("ram_gb_s"),
                    .core_gb_s = fields.rate("core_gb_s"),
                    .int8_tops = fields.rate("int8_tops"),
                    .kernel_us = fields.rate("kernel_us")};
  fields.refuse_others();
  return cpu;
}

GpuProfile read_gpu(Fields fields) {
  const uint64_t vram_mib = fields.whole("vram_mib", 1, kMostMiB);
  GpuProfile gpu = {
      .name = fields.text("name"),
      .kind = fields.either("kind", "cuda", "hip") ? DeviceKind::hip : DeviceKind::cuda,
      .vram_mib = vram_mib,
      .other_vram_mib = fields.whole("other_vram_mib", 0, vram_mib),
      .context_mib = fields.whole("context_mib", 0, vram_mib),
      .vram_gb_s = fields.rate("vram_gb_s"),
      .link_gb_s = fields.rate("link_gb_s"),
      .int8_tops = fields.rate("int8_tops"),
      .launch_us = fields.rate("launch_us"),
      .kernel_us = fields.rate("kernel_us")};
  fields.refuse_others();
  return gpu;
}

}  // namespace

std::vector<std::string> profile_names() {
  std::vector<std::string> names;
  for (const auto& [name, text] : kTexts) names.emplace_back(name);
  return names;
}

Result<Profile> find_profile(std::string_view name) {
  std::string names;
  for (const auto& [known, text] : kTexts) {
    if (known == name) return parse_profile(text);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", known);
  }
  return make_error(ErrorCode::invalid_input, "there is no profile '{}'; there are {}", name,
                    names);
}

Result<Profile> load_profile(FileSystem& files, const std::string& name_or_path) {
  if (!name_or_path.ends_with(".json")) return find_profile(name_or_path);
  VARVE_ASSIGN(const std::string text, read_file(files, name_or_path, kMostFileBytes));
  Result<Profile> profile = parse_profile(text);
  if (!profile.ok()) return profile.error().within(name_or_path);
  return profile;
}

Result<Profile> parse_profile(std::string_view text) {
  json root;
  try {
    root = json::parse(text);
  } catch (const json::exception& exception) {
    const std::string_view what = exception.what();
    return make_error(ErrorCode::invalid_input, "not JSON: {}", what.substr(what.find(' ') + 1));
  }
  if (!root.is_object()) return Error{ErrorCode::invalid_input, "a profile is a JSON object"};

  std::optional<Error> error;
  Fields fields(root, "", error);
  if (fields.at("version") != kVersion)
    fields.complain("version", fmt::format("must be {}", kVersion));
  Profile profile;
  profile.name = fields.text("name");
  if (!fields.at("description").is_null()) profile.description = fields.text("description");
  if (fields.either("system", "linux", "windows")) profile.system = System::windows;
  profile.ram_mib = fields.whole("ram_mib", 1, kMostMiB);
  profile.other_ram_mib = fields.whole("other_ram_mib", 0, profile.ram_mib - 1);
  profile.page_file_mib = fields.whole("page_file_mib", 0, kMostMiB);
  profile.disk_gb_s = fields.rate("disk_gb_s");
  profile.cpu = read_cpu({fields.at("cpu"), "cpu.", error});
  if (const json& gpus = fields.at("gpus"); gpus.is_array() && gpus.size() <= kMostGpus) {
    for (const json& gpu : gpus) {
      profile.gpus.push_back(read_gpu({gpu, fmt::format("gpus[{}].", profile.gpus.size()), error}));
    }
  } else {
    fields.complain("gpus", fmt::format("must be a list of at most {}", kMostGpus));
  }
  fields.refuse_others();
  if (error) return *error;
  return profile;
}

}  // namespace varve::sim
