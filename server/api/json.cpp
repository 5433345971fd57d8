#include "server/api/json.h"

#include <algorithm>

namespace varve::api {
namespace {

// Null unless `value` is an array or an object with something in it.
Json* last_child(Json& value) noexcept {
  if (auto* array = value.get_ptr<Json::array_t*>())
    return array->empty() ? nullptr : &array->back();
  auto* object = value.get_ptr<Json::object_t*>();
  return object == nullptr || object->empty() ? nullptr : &object->back().second;
}

void drop_last_child(Json& value) noexcept {
  if (auto* array = value.get_ptr<Json::array_t*>()) return array->pop_back();
  value.get_ptr<Json::object_t*>()->pop_back();
}

// Empties it from the leaves up, at any depth. The way back is kept in the tree itself: while a
// child is being emptied, its place holds its parent's ancestors.
void take_apart(Json& value) noexcept {
  Json ancestors;
  while (true) {
    Json* child = last_child(value);
    if (child == nullptr) {
      if (ancestors.is_null()) return;
      value.swap(ancestors);
      ancestors.swap(*last_child(value));
      drop_last_child(value);
    } else if (last_child(*child) == nullptr) {
      drop_last_child(value);
    } else {
      child->swap(ancestors);
      value.swap(ancestors);
    }
  }
}

bool has_verbatim(const Json& json) {
  return json.is_binary() ||
         (json.is_structured() && std::any_of(json.begin(), json.end(), has_verbatim));
}

std::string_view text_of(const Json& verbatim) {
  const JsonText& bytes = verbatim.get_binary();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void write_json(const Json& json, std::string& out) {
  if (json.is_binary()) {
    out += text_of(json);
  } else if (!has_verbatim(json)) {
    out += json.dump(-1, ' ', false, Json::error_handler_t::replace);
  } else {
    out += json.is_array() ? '[' : '{';
    for (auto child = json.begin(); child != json.end(); ++child) {
      if (child != json.begin()) out += ',';
      if (json.is_object()) out += to_text(child.key()) + ':';
      write_json(*child, out);
    }
    out += json.is_array() ? ']' : '}';
  }
}

void splice(Json& array, std::string_view items) {
  if (items.empty()) return;
  JsonText& bytes = array.get_binary();
  bytes.pop_back();
  if (bytes.size() > 1) bytes.push_back(',');
  bytes.insert(bytes.end(), items.begin(), items.end());
  bytes.push_back(']');
}

}  // namespace

Json verbatim(std::string_view json) { return Json::binary(JsonText{{json.begin(), json.end()}}); }

void append_item(Json& array, const Json& item) { splice(array, to_text(item)); }

void append_items(Json& array, const Json& more) {
  const std::string_view text = text_of(more);
  splice(array, text.substr(1, text.size() - 2));
}

std::string to_text(const Json& json) {
  std::string text;
  write_json(json, text);
  return text;
}

}  // namespace varve::api

template <>
void varve::api::Json::json_value::destroy(value_t t) {
  if (t == value_t::object && object != nullptr) {
    for (auto& member : *object) varve::api::take_apart(member.second);
    delete object;
  } else if (t == value_t::array && array != nullptr) {
    for (auto& item : *array) varve::api::take_apart(item);
    delete array;
  } else if (t == value_t::string) {
    delete string;
  } else if (t == value_t::binary) {
    delete binary;
  }
}
