// nlohmann/json allocates while it destroys a value. If that fails, in a destructor, the process
// aborts, so one request that ran out of memory would end the server. This definition takes the
// place of the library's when the program is linked, and allocates nothing.

#include <nlohmann/json.hpp>

namespace {

using OrderedJson = nlohmann::ordered_json;

// Null unless `value` is an array or an object with something in it.
OrderedJson* last_child(OrderedJson& value) noexcept {
  if (auto* array = value.get_ptr<OrderedJson::array_t*>())
    return array->empty() ? nullptr : &array->back();
  auto* object = value.get_ptr<OrderedJson::object_t*>();
  return object == nullptr || object->empty() ? nullptr : &object->back().second;
}

void drop_last_child(OrderedJson& value) noexcept {
  if (auto* array = value.get_ptr<OrderedJson::array_t*>()) return array->pop_back();
  value.get_ptr<OrderedJson::object_t*>()->pop_back();
}

// Empties it from the leaves up, at any depth. The way back is kept in the tree itself: while a
// child is being emptied, its place holds its parent's ancestors.
void take_apart(OrderedJson& value) noexcept {
  OrderedJson ancestors;
  while (true) {
    OrderedJson* child = last_child(value);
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

}  // namespace

template <>
void OrderedJson::json_value::destroy(value_t t) {
  if (t == value_t::object && object != nullptr) {
    for (auto& member : *object) take_apart(member.second);
    delete object;
  } else if (t == value_t::array && array != nullptr) {
    for (OrderedJson& item : *array) take_apart(item);
    delete array;
  } else if (t == value_t::string) {
    delete string;
  } else if (t == value_t::binary) {
    delete binary;
  }
}

// The linker is told to look for this name, and so takes this file from its library.
extern "C" void varve_json_destroy() {}
