// The slow program of docs/tutorial.md. It makes up a wholesaler's orders, and writes an invoice
// for each. A few of the orders take far longer than the rest, and the tutorial finds out why.
//
//   gcc -O2 -g -fno-inline -o shop shop.c
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kOrders = 1000, kMaxItems = 1000 };

struct order {
  int id;
  const char* coupon;  // Empty if the customer has none.
  int items;
  int* prices;  // In cents, one for each item.
};

static int compare_prices(const void* left, const void* right) {
  return *(const int*)left - *(const int*)right;
}

// Fills `sorted` with the order's prices, the lowest first.
void order_sort(const struct order* order, int* sorted) {
  memcpy(sorted, order->prices, order->items * sizeof(int));
  qsort(sorted, order->items, sizeof(int), compare_prices);
}

int order_median(const struct order* order) {
  int sorted[kMaxItems];
  order_sort(order, sorted);
  return sorted[order->items / 2];
}

// A coupon takes a tenth off each item that costs more than the median.
long order_discount(const struct order* order) {
  long discount = 0;
  for (int i = 0; i < order->items; i++) {
    if (order->prices[i] > order_median(order)) discount += order->prices[i] / 10;
  }
  return discount;
}

// Lists the items by price, and returns their total.
long order_invoice(const struct order* order, FILE* out) {
  int sorted[kMaxItems];
  order_sort(order, sorted);
  long total = 0;
  for (int i = 0; i < order->items; i++) {
    fprintf(out, "order %d: %d\n", order->id, sorted[i]);
    total += sorted[i];
  }
  return total;
}

// Returns what the customer pays.
long order_handle(const struct order* order, FILE* out) {
  long total = order_invoice(order, out);
  if (order->coupon[0] != '\0') total -= order_discount(order);
  return total;
}

static struct order make_order(int id, int* prices) {
  struct order order = {.id = id, .prices = prices};
  order.coupon = rand() % 50 == 0 ? "SPRING" : "";
  order.items = kMaxItems / 2 + rand() % (kMaxItems / 2);
  for (int i = 0; i < order.items; i++) prices[i] = 100 + rand() % 10000;
  return order;
}

int main(void) {
  FILE* out = fopen("/dev/null", "w");
  if (out == NULL) {
    perror("/dev/null");
    return 1;
  }
  long revenue = 0;
  for (int id = 1; id <= kOrders; id++) {
    int prices[kMaxItems];
    const struct order order = make_order(id, prices);
    revenue += order_handle(&order, out);
  }
  fclose(out);
  printf("%d orders, %ld cents\n", kOrders, revenue);
  return 0;
}
