#include "server/hub/examine.h"

#include "engine/formats/gguf/architectures.h"
#include "engine/formats/gguf/context.h"
#include "engine/formats/gguf/mmproj.h"
#include "engine/formats/gguf/mtp_file.h"
#include "engine/protocol/values.h"
#include "server/chat/chat_model.h"

namespace varve::hub {
namespace {

// A picture encoder, or an MTP layer in a file of its own.
bool only_goes_with_a_model(const gguf::ModelFile& file) {
  const Result<std::string> architecture = file.metadata.text("general.architecture");
  return (architecture.ok() && *architecture == "clip") || gguf::is_mtp_file(file);
}

Result<std::vector<CardPlan>> plan(Runtime& runtime, FileSystem& files,
                                   const EngineOptions& options, const Planner& planner) {
  VARVE_ASSIGN(gguf::ModelFile file, gguf::open_model(files, options.model));
  VARVE_TRY(gguf::attach_mtp(runtime, files, options, file));
  VARVE_TRY(gguf::apply_rope_options(file.metadata, options));
  Result<std::vector<CardPlan>> cards = planner(options, file);
  if (cards.ok() || cards.is(ErrorCode::out_of_memory)) return cards;
  return cards.error().within(options.model);
}

bool runs(const Result<std::vector<CardPlan>>& cards) {
  return cards.ok() || cards.is(ErrorCode::out_of_memory);
}

Status check_encoder(FileSystem& files, const std::string& path, const gguf::Metadata& model) {
  VARVE_ASSIGN(const gguf::ModelFile encoder, gguf::open_model(files, path));
  return gguf::read_encoder_geometry(encoder.metadata, model).status();
}

}  // namespace

// Strata's --mtp names a folder of its own files, so what was pulled takes its place too.
void use_model(const ModelPaths& model, EngineOptions& options) {
  options.model = model.path;
  const Result<bool> switched = parse_switch(options.mtp);
  const bool wants_mtp = switched.ok() ? *switched : !options.mtp.ends_with(".gguf");
  if (!model.mtp.empty() && wants_mtp) options.mtp = model.mtp;
}

Result<Verdict> examine(Runtime& runtime, FileSystem& files, ModelPaths& model,
                        const Options& options, const Planner& planner) {
  Verdict verdict;
  VARVE_ASSIGN(const gguf::ModelFile file, gguf::open_model(files, model.path));
  if (only_goes_with_a_model(file)) {
    verdict.warnings.push_back(model.path + " goes with a model, and cannot be served by itself");
    return verdict;
  }
  if (const auto known = arch::architecture_of(file.metadata); !known.ok()) {
    return known.error().within(model.path);
  }
  const auto leave_out = [&](std::string& optional_file, const Error& why) {
    verdict.warnings.push_back(fmt::format("going without {}: {}", optional_file, why.message));
    optional_file.clear();
  };
  // Whatever these options say, since a later start may draft with it.
  if (!model.mtp.empty()) {
    const auto drafting = plan(runtime, files, {.model = model.path, .mtp = model.mtp}, planner);
    if (!runs(drafting)) leave_out(model.mtp, drafting.error());
  }
  if (!model.mmproj.empty()) {
    const Status belongs = check_encoder(files, model.mmproj, file.metadata);
    if (!belongs.ok()) leave_out(model.mmproj, belongs.error());
  }

  EngineOptions engine = options.engine;
  use_model(model, engine);
  Result<std::vector<CardPlan>> cards = plan(runtime, files, engine, planner);
  if (!runs(cards)) return cards.error();
  if (cards.ok()) {
    verdict.cards = *std::move(cards);
  } else {
    verdict.misfit = cards.error().message;
  }

  // An option can mend the chat format, and none the tokenizer.
  if (const auto chat = chat::ChatModel::create(file.metadata, options.server.chat_format);
      !chat.ok()) {
    const auto tokenizer = chat::Tokenizer::create(file.metadata);
    if (!tokenizer.ok()) return tokenizer.error().within(model.path);
    verdict.warnings.push_back(chat.error().message);
  }
  return verdict;
}

}  // namespace varve::hub
