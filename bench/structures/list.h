// A singly linked list, with a commit after each change.
#pragma once

#include "structures/heap.h"

namespace bench {

class List {
 public:
  explicit List(const Options& options) : heap_(options), ends_(heap_.root<Ends>()) {}

  void push_back(std::uint64_t value) {
    heap_.begin();
    const Ref<Node> node = heap_.make<Node>();
    heap_[node] = {value, {}};
    if (ends_.head) {
      heap_.will_change(heap_[ends_.tail].next);
      heap_[ends_.tail].next = node;
      heap_.will_change(ends_.tail);
      ends_.tail = node;
    } else {
      heap_.will_change(ends_);
      ends_ = {node, node};
    }
    heap_.commit();
  }

  std::uint64_t pop_front() {
    const Ref<Node> node = ends_.head;
    check(static_cast<bool>(node), "the list ended early");
    const std::uint64_t value = heap_[node].value;
    heap_.begin();
    heap_.will_change(ends_.head);
    ends_.head = heap_[node].next;
    heap_.destroy(node);
    heap_.commit();
    return value;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Ref<Node> node = ends_.head; node; node = heap_[node].next) {
      visit(heap_[node].value);
    }
  }

 private:
  struct Node {
    std::uint64_t value;
    Ref<Node> next;
  };
  // The tail means nothing while the list is empty.
  struct Ends {
    Ref<Node> head;
    Ref<Node> tail;
  };

  Heap heap_;
  Ends& ends_;
};

}  // namespace bench
