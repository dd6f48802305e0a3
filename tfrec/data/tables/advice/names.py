"""What shops and feeds call their columns and events. Patterns match snake-case names; earlier ones are likelier."""

import re
from collections.abc import Iterable

_ID = r"(_?(id|no|nr|code|key|number|编号))?s?"
_THING = "item|product|sku|video|article|goods|movie|book|track|song|content|listing|offer|post|news|doc|ad|商品|物品"

EVENT_ROLES = {
    "item": [
        rf"((target|shown|impressed|candidate)_)?({_THING}){_ID}",
        r"asin|isbn|ean|stock_?code|iid|shown(_ids)?|impressions|results|artikel(nummer)?",
    ],
    "user": [
        rf"(user|customer|member|buyer|account|shopper|kunden?|用户){_ID}|uid",
        rf"(visitor|client|cookie|anonymous){_ID}",
    ],
    "time": [
        r"((event|request|impression|server|log)_)?(time_?stamp|date_?time|time|ts)(_(ms|s|utc))?|时间",
        r"(created|occurred|shown|viewed)(_at)?|(event_|order_|invoice_?|purchase_)?(date|time|day)|datum|zeit|日期",
        r"time_.*|.*_(time_?stamp|date)",
    ],
    "query": [r"(search_)?(query|keywords?)(_text|_string)?|search(_?(terms?|text|phrase))?|q|搜索词|关键词"],
    "request": [r"(request|search|query|page_?view|slate)_?id", rf"(user_)?session{_ID}"],
    "position": [r"((item|display|result)_)?(position|pos|slot|rank)|位置"],
    "split": [r"split|fold|partition|(data_?|sub)?set"],
    "type": [r"(event|action|behaviou?r|interaction)(_?(type|name))?|type|行为(类型)?"],
}
ITEM_ROLES = {
    "title": [rf"(({_THING})_?)?(title|name|titel|标题|名称)", r"description"],
    "category": [
        r"(item_|product_)?(leaf|sub)_?category(_name)?",
        *(rf"category_?(level|l)?_?{level}(_name)?" for level in "432"),
        rf"(item_|product_)?(category|cate?|kategorie|类目|分类)(_name|{_ID})",
    ],
    "top_category": [r"(top|root|main)_category(_name)?|department|category_?(level|l)?_?1(_name)?"],
    "brand": [r"(brand|manufacturer|marke|品牌)(_name)?", rf"brand{_ID}"],
    "shop": [rf"(shop|seller|store|merchant|vendor|author|creator|店铺){_ID}", r"(shop|seller|store|author)_name"],
    "form": [r"(content|media)_(form|type)|form"],
    "price": [r"((target_)?item_|product_|unit_?|list_|sale_)?(price|preis|价格)"],
    "published": [r"(publish|release|upload|create|list|launch|add)(e?d)?(_(at|on|date|dt|time))?"],
    "available": [r"(is_)?(available|in_?stock|active)|availability"],
}
# In funnel order.
ACTIONS = {
    "click": r"click(ed|s)?|点击",
    "long_view": r"long_view|finish(ed)?|complete(d)?",
    "like": r"liked?|likes|点赞",
    "favorite": r"fav(ou?rited?)?|wishlist(ed)?|收藏",
    "share": r"shared?|forward(ed)?",
    "comment": r"comment(ed)?",
    "follow": r"follow(ed)?",
    "cart": r"(add(ed)?_?to_?)?(cart(ed)?|basket)|加购",
    "purchase": r"purchas(e|ed|es)|buy|bought|order(ed)?|paid|pay|transaction|conver(ted|sion)|购买",
    "relevant": r"relevan(t|ce)",
    "label": r"label|target|y",
}
IMPRESSIONS = [r"impressions?|show(n)?|expos(e|ure)|曝光", r"(page_?|item_|product_)?view(ed|_item)?|pv|浏览"]
# Known only after the item was shown, or counted up to the day of the export.
OUTCOMES = "|".join(
    [
        *ACTIONS.values(),
        r"dwell|(play|watch|stay|view)_?(time|duration|ratio|seconds|ms)|time_(on|spent)|revenue|gmv|amount|total",
        r"quantity|qty|rating|refund(ed)?|return(ed)?|hate|dislike|orders|sales|sold|views|ctr|cvr|enter|invoice",
    ]
)
PERSONAL = r"e_?mail|phone|mobile_number|ip|address|(first|last|full|user|customer)_?name|password"
# A logged count such as `clicks_30d` was taken before the event.
PAST = r"hist(ory)?|past|prev(ious)?|prior|\d+d|user"
CODES = r"id|code|zip|postcode|type|no|tab|scene|channel"
TIMES = r"at|date|dt|time|timestamp|ts|joined|since|birthday"


def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def named_like(names: Iterable[str], patterns: list[str]) -> list[str]:
    """The names that are one of the patterns, likeliest first."""
    names = list(names)
    return [name for pattern in patterns for name in names if re.fullmatch(pattern, snake_case(name))]


def mentions(name: str, words: str) -> bool:
    return bool(re.search(rf"(^|_)({words})($|_)", snake_case(name)))


def action_named(name: str) -> str | None:
    """The task that a column such as `is_clicked` or `clicked_item_ids`, or an event type, stands for."""
    for task, words in ACTIONS.items():
        if named_like([name], [rf"((is|has|was|did)_?)?({words})(_(flag|label|ids|(item|product)(s|_ids)))?"]):
            return task
    return None
