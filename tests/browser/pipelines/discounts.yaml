name: discounts
description: Picks the discounts of a basket.
children:
  - {name: greet, component: Set, greeted: true}
  - name: member
    code: "1001,1002"
    component: Set
    percent: 10
    children:
      - {name: birthday, condition: "#birthday == true", component: Set, gift: true}
  - {name: coupon, condition: "#coupon != null", component: Set, redeemed: true}
