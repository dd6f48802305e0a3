name: shop
events:
  path: events.parquet
  item: item_id
  user: user_id
  time: time
  query: query
  request: request_id
  position: position
  split: split
  features: {device: category, geohash: geohash}
items:
  path: items.parquet
  id: item_id
  title: title
  category: category
  top_category: department
  brand: brand
  shop: shop
  price: price
  published: published
  available: available
  features: {colour: category, tags: tags}
users:
  path: users.parquet
  id: user_id
  features: {age: number, gender: category, city: category}
tasks:
  click: {column: click}
  collect: {column: collect, given: click}
  buy: {column: buy, given: click, known_at: bought_at}
