// A B-tree of order 8, with a commit after each change. It splits and refills nodes on the way
// down, so no change has to climb back up.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "structures/heap.h"

namespace bench {

class BTree {
 public:
  struct Item {
    std::uint64_t key;
    std::uint64_t value;
  };

  explicit BTree(const Options& options) : heap_(options), root_(heap_.root<Ref<Node>>()) {}

  // The key must be new.
  void insert(Item item) {
    heap_.begin();
    if (!root_ || heap_[root_].count == max_items) {
      grow();
    }
    Node* node = &heap_[root_];
    while (!node->is_leaf()) {
      std::size_t slot = node->slot_for(item.key);
      if (child(*node, slot).count == max_items) {
        split_child(*node, slot);
        slot += node->items[slot].key < item.key ? 1 : 0;
      }
      node = &child(*node, slot);
    }
    const std::size_t slot = node->slot_for(item.key);
    insert_at(*node, slot, item, slot, {});
    heap_.commit();
  }

  // Returns the value. The key must be there.
  std::uint64_t erase(std::uint64_t key) {
    heap_.begin();
    const std::uint64_t value = erase_below(heap_[root_], key).value;
    if (heap_[root_].count == 0) {
      const Ref<Node> empty = root_;
      heap_.will_change(root_);
      root_ = heap_[empty].children[0];
      heap_.destroy(empty);
    }
    heap_.commit();
    return value;
  }

  // Depth first, in the order of the keys.
  template <class Visit>
  void for_each(Visit visit) const {
    if (root_) {
      walk(heap_[root_], visit);
    }
  }

 private:
  static constexpr std::size_t order = 8;
  static constexpr std::size_t max_items = order - 1;
  static constexpr std::size_t min_items = order / 2 - 1;

  // The count lies between the arrays, so that libpmemobj saves a change to a node as one range.
  struct Node {
    std::array<Item, max_items> items;
    std::size_t count;
    std::array<Ref<Node>, order> children;

    [[nodiscard]] bool is_leaf() const { return !children[0]; }
    [[nodiscard]] std::size_t slot_for(std::uint64_t key) const {
      std::size_t slot = 0;
      while (slot < count && items[slot].key < key) {
        ++slot;
      }
      return slot;
    }
  };

  [[nodiscard]] Node& child(const Node& node, std::size_t slot) const {
    return heap_[node.children[slot]];
  }

  // Announces a change to the items from `slot` on, the count, and the first `children` children.
  void will_change(const Node& node, std::size_t slot, std::size_t children) {
    const auto* first = reinterpret_cast<const char*>(node.items.data() + slot);
    const auto* last = node.children.data() + (node.is_leaf() ? 0 : children);
    heap_.save(first, reinterpret_cast<const char*>(last) - first);
  }

  void insert_at(Node& node, std::size_t slot, Item item, std::size_t child_slot, Ref<Node> below) {
    will_change(node, slot, node.count + 2);
    Item* items = node.items.data();
    std::copy_backward(items + slot, items + node.count, items + node.count + 1);
    items[slot] = item;
    if (below) {
      Ref<Node>* children = node.children.data();
      std::copy_backward(children + child_slot, children + node.count + 1,
                         children + node.count + 2);
      children[child_slot] = below;
    }
    ++node.count;
  }

  Item remove_at(Node& node, std::size_t slot, std::size_t child_slot) {
    will_change(node, slot, node.count);
    Item* items = node.items.data();
    const Item removed = items[slot];
    std::copy(items + slot + 1, items + node.count, items + slot);
    if (!node.is_leaf()) {
      Ref<Node>* children = node.children.data();
      std::copy(children + child_slot + 1, children + node.count + 1, children + child_slot);
    }
    --node.count;
    return removed;
  }

  Item exchange(Node& node, std::size_t slot, Item item) {
    heap_.will_change(node.items[slot]);
    return std::exchange(node.items[slot], item);
  }

  void grow() {
    const Ref<Node> top = heap_.make<Node>();
    heap_[top].count = 0;
    heap_[top].children[0] = root_;
    heap_.will_change(root_);
    root_ = top;
  }

  void split_child(Node& parent, std::size_t slot) {
    Node& left = child(parent, slot);
    const Ref<Node> made = heap_.make<Node>();
    Node& right = heap_[made];
    std::copy_n(&left.items[min_items + 1], min_items, right.items.begin());
    right.count = min_items;
    right.children[0] = {};
    if (!left.is_leaf()) {
      std::copy_n(&left.children[min_items + 1], min_items + 1, right.children.begin());
    }
    heap_.will_change(left.count);
    left.count = min_items;
    insert_at(parent, slot, left.items[min_items], slot + 1, made);
  }

  void merge_children(Node& parent, std::size_t slot) {
    Node& left = child(parent, slot);
    const Ref<Node> gone = parent.children[slot + 1];
    const Node& right = heap_[gone];
    will_change(left, min_items, order);
    left.items[min_items] = remove_at(parent, slot, slot + 1);
    std::copy_n(right.items.begin(), min_items, &left.items[min_items + 1]);
    if (!left.is_leaf()) {
      std::copy_n(right.children.begin(), min_items + 1, &left.children[min_items + 1]);
    }
    left.count = max_items;
    heap_.destroy(gone);
  }

  // Gives the child an item to spare, from a neighbour.
  void refill_child(Node& parent, std::size_t slot) {
    Node& node = child(parent, slot);
    if (slot > 0 && child(parent, slot - 1).count > min_items) {
      Node& left = child(parent, slot - 1);
      const Ref<Node> below = left.is_leaf() ? Ref<Node>{} : left.children[left.count];
      heap_.will_change(left.count);
      insert_at(node, 0, exchange(parent, slot - 1, left.items[--left.count]), 0, below);
    } else if (slot < parent.count && child(parent, slot + 1).count > min_items) {
      Node& right = child(parent, slot + 1);
      const Ref<Node> below = right.children[0];
      const Item item = exchange(parent, slot, remove_at(right, 0, 0));
      insert_at(node, node.count, item, node.count + 1, below);
    } else {
      merge_children(parent, std::min(slot, parent.count - 1));
    }
  }

  // `node` is the root, or has an item to spare.
  Item erase_below(Node& node, std::uint64_t key) {
    const std::size_t slot = node.slot_for(key);
    const bool is_here = slot < node.count && node.items[slot].key == key;
    if (node.is_leaf()) {
      check(is_here, "a key is missing from the B-tree");
      return remove_at(node, slot, slot);
    }
    if (child(node, slot).count == min_items) {
      refill_child(node, slot);
      return erase_below(node, key);
    }
    Node& below = child(node, slot);
    return is_here ? exchange(node, slot, erase_below(below, last_key(below)))
                   : erase_below(below, key);
  }

  [[nodiscard]] std::uint64_t last_key(const Node& node) const {
    return node.is_leaf() ? node.items[node.count - 1].key : last_key(child(node, node.count));
  }

  template <class Visit>
  void walk(const Node& node, Visit& visit) const {
    for (std::size_t slot = 0; slot <= node.count; ++slot) {
      if (!node.is_leaf()) {
        walk(child(node, slot), visit);
      }
      if (slot < node.count) {
        visit(node.items[slot]);
      }
    }
  }

  Heap heap_;
  Ref<Node>& root_;
};

}  // namespace bench
