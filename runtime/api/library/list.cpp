// The operations on std::list's nodes that libstdc++ compiles, with their stores marked. The pass
// sends instrumented code here (pass/Redirect.cpp).

#include "api/library/assign.h"

namespace snapshot::library {

// std::__detail::_List_node_base. A list is a ring of these, one of which is its head.
struct ListNode {
  ListNode* next;
  ListNode* previous;
};

namespace {

void join(ListNode* first, ListNode* second) {
  assign(first->next, second);
  assign(second->previous, first);
}

// Gives `head` the elements that `old_head` had, when its links were `links`.
void adopt(ListNode* head, const ListNode* old_head, ListNode links) {
  if (links.next == old_head) {
    join(head, head);
  } else {
    join(head, links.next);
    join(links.previous, head);
  }
}

}  // namespace

extern "C" {

void __snapshot_list_hook(ListNode* node, ListNode* before) noexcept {
  join(before->previous, node);
  join(node, before);
}

void __snapshot_list_unhook(ListNode* node) noexcept { join(node->previous, node->next); }

// Moves the nodes from `first` up to `end` in front of `before`.
void __snapshot_list_transfer(ListNode* before, ListNode* first, ListNode* end) noexcept {
  if (before == end || first == end) {
    return;
  }
  ListNode* last = end->previous;
  join(first->previous, end);
  join(before->previous, first);
  join(last, before);
}

void __snapshot_list_reverse(ListNode* head) noexcept {
  ListNode* node = head;
  do {
    assign(*node, {.next = node->previous, .previous = node->next});
    node = node->previous;
  } while (node != head);
}

void __snapshot_list_swap(ListNode* one, ListNode* other) noexcept {
  const ListNode links = *one;
  adopt(one, other, *other);
  adopt(other, one, links);
}
}

}  // namespace snapshot::library
