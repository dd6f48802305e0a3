"""What shops and feeds call their columns and events. Patterns match snake-case names; earlier ones are likelier."""

import re
from collections.abc import Iterable

_ID = r"(_?(id|no|nr|num|code|key|number|nummer|编号|编码|号))?s?"
_THING = (
    r"(line_?)?item|product|sku|variant|video|article|goods|movie|book|track|song|content|listing|offer|post|news|doc"
    r"|ad|art(ikel)?|produkt|商品|物品|宝贝|产品"
)
_OF_THING = rf"(({_THING})_?)?"

EVENT_ROLES = {
    "item": [
        rf"((target|shown|impressed|candidate|result)_)?({_THING}){_ID}",
        rf"{_OF_THING}(sku|asin|isbn|ean|gtin)s?|stock_?code|iid|(shown|result)(_ids)?|impressions|results",
    ],
    "user": [
        rf"((customer_)?user|customer|member|buyer|account|shopper|kunden?|用户|会员|买家){_ID}|uid",
        rf"(user_pseudo|visitor|client|cookie|anonymous|distinct|besucher|访客){_ID}",
        r"(customer_|user_)?e_?mail",
    ],
    "time": [
        r"((event|request|impression|server|log)_)?(time_?stamp|date_?time|time|ts)(_(ms|s|utc))?|zeit(stempel|punkt)",
        r"(曝光|行为|请求|搜索|下单|订单|创建)?时间戳?",
        r"(created|occurred|shown|viewed)(_at)?|(event_|order_|invoice_?|purchase_)?(date|time|day)|zeit|日期",
        r"time_(?!on|spent|zone).*|.*_(time_?stamp|date)|.*datum",
    ],
    "query": [
        r"(search_)?(query|keywords?)(_text|_string)?|search(_?(terms?|text|phrase))?|q",
        r"such(begriff|anfrage|wort)|搜索词|查询词|(搜索)?关键[词字]",
    ],
    "request": [r"(request|search|query|page_?view|slate|请求|搜索)_?id", rf"((user_)?session|sitzungs?|会话){_ID}"],
    "position": [r"((item|display|result)_)?(position|pos|slot|rank)|(item_)?list_(index|position)|位置|坑位|排名"],
    "split": [r"split|fold|partition|(data_?|sub)?set"],
    "type": [r"(event|action|behaviou?r|interaction)(_?(type|name))?|type|ereignis|aktion|(行为|事件)(类型)?"],
}
_CATEGORY = "category|categories|cate?|kategorie|warengruppe|类目|分类|品类"
ITEM_ROLES = {
    "title": [
        rf"({_THING})_?(title|name|titel|bezeichnung|标题|名称)",
        r"title|name|titel|bezeichnung|标题|名称",
        r"description|beschreibung",
    ],
    "category": [
        rf"{_OF_THING}(leaf|sub|unter|叶子)_?({_CATEGORY})(_name)?",
        *(rf"category_?(level|l)?_?{level}(_name)?" for level in "432"),
        rf"{_OF_THING}({_CATEGORY})(_name|名称|{_ID})|product_type",
    ],
    "top_category": [rf"(top|root|main|haupt|一级)_?({_CATEGORY})(_name)?|department|category_?(level|l)?_?1(_name)?"],
    "brand": [rf"{_OF_THING}(brand|manufacturer|marke|hersteller|品牌)(_name|名称)?", rf"brand{_ID}"],
    "shop": [
        rf"(shop|seller|store|merchant|vendor|author|creator|店铺){_ID}",
        r"(shop|seller|store|author)_name|店铺名称",
    ],
    "form": [r"(content|media)_(form|type)|form"],
    "price": [rf"(target_)?{_OF_THING}((unit|list|sale|regular|einzel|verkaufs)_?)?(price|preis|价格|单价|售价)"],
    "published": [
        r"(publish|release|upload|create|list|launch|add)(e?d)?(_(at|on|date|dt|time))?|erschienen|(上架|发布)时间"
    ],
    "available": [r"(is_)?(available|in_?stock|active)|availability|lieferbar|verfügbar|(是否)?(有货|在售)"],
}
# In funnel order.
ACTIONS = {
    "click": r"click(ed|s)?|select_item|(ge)?klick[ts]?|点击",
    "long_view": r"long_view|finish(ed)?|complete(d)?|完播",
    "like": r"liked?|likes|点赞",
    "favorite": r"fav(ou?rited?)?|(add_to_)?wishlist(ed)?|收藏",
    "share": r"shared?|forward(ed)?|分享",
    "comment": r"comment(ed)?|评论",
    "follow": r"follow(ed)?|关注",
    "cart": r"(add(ed)?_?to_?)?(cart(ed)?|basket)|(im_)?warenkorb|加购|加入购物车",
    "purchase": (
        r"purchas(e|ed|es)|buy|bought|order(ed)?|paid|pay|transaction|conver(ted|sion)"
        r"|kauf|gekauft|bestellt|购买|下单|成交|支付"
    ),
    "relevant": r"relevan(t|ce)",
    "label": r"label|target|y",
}
IMPRESSIONS = [
    r"impressions?|show(n)?|expos(e|ure)|view_item_list|曝光",
    r"(item_|product_)?view(ed|_item)?|pv|ansicht|浏览",
    r"page_?view",
]
# Known only after the item was shown, or counted up to the day of the export.
OUTCOMES = "|".join(
    [
        *ACTIONS.values(),
        r"dwell|(play|watch|stay|view|engagement|session)_?(time|duration|ratio|seconds|ms)|time_(on|spent)",
        r"revenue|gmv|amount|(sub)?total|quantity|qty|rating|refund(ed)?|return(ed)?|hate|dislike|enter|invoice",
        r"orders|sales|sold|views|ctr|cvr|umsatz|menge|verweildauer|停留|金额|销量|数量",
    ]
)
# A profile's sums up to the day of the export include the outcomes of the log's own rows.
USER_TOTALS = r"total|orders?|purchases?|spen[dt]|revenue|lifetime|ltv|umsatz|bestellungen|累计|消费"
PERSONAL = (
    r"e_?mail|(tele)?phone|mobile_number|ip|address\d?|street|password"
    r"|(first|last|full|user|customer|billing|shipping)_?name|(vor|nach)name|telefon|adresse|straße"
    r"|手机号|电话|邮箱|地址|姓名|收货人"
)
# What a visit is like before anything is shown.
SCENE = r"device|platform|os|browser|channel|source|scene|tab|locale|language|country|region|gerät|kanal|渠道|设备"
QUANTITY = [rf"{_OF_THING}(quantity|qty|menge|数量)"]
STATUS = r"status|state|type|event|action|状态"
# Statuses and event types of rows that are not a sale.
UNDONE = r"cancell?ed|refund(ed)?|return(ed)?|failed|void(ed)?|remove|skip|dislike|storniert|retoure|取消|退款|关闭"
GUESTS = ["0", "-1", "guest", "anonymous", "unknown", "gast"]
# A logged count such as `clicks_30d` was taken before the event.
PAST = r"hist(ory)?|past|prev(ious)?|prior|\d+d|user"
IDS = r"id|uuid|session|编号"
CODES = r"id|uuid|编号|code|zip|postcode|plz|type|no|nr|tab|scene|channel"
TIMES = r"at|date|dt|time|timestamp|ts|joined|since|birthday|datum|时间|日期"
LISTS = r".*s|.*list|shown|impressed"


def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def named_like(names: Iterable[str], patterns: list[str]) -> list[str]:
    """The names that are one of the patterns, likeliest first. A unit in brackets, as in `Price (EUR)`, is ignored."""
    plain = {name: snake_case(re.sub(r"(?<=.)[(（\[].*", "", name)) for name in names}
    return list(dict.fromkeys(name for pattern in patterns for name in plain if re.fullmatch(pattern, plain[name])))


def mentions(name: str, words: str) -> bool:
    """Whether one of the words is in the name. Chinese ones need nothing to set them off."""
    return bool(re.search(rf"(?<![0-9a-zß-ÿ])({words})(?![0-9a-zß-ÿ])", snake_case(name)))


def action_named(name: str) -> str | None:
    """The task that a column such as `is_clicked` or `clicked_item_ids`, or an event type, stands for."""
    for task, words in ACTIONS.items():
        if named_like(
            [name], [rf"((is|has|was|did|是否)_?)?({words})(_(flag|label|ids|skus|(item|product)(s|_ids)))?"]
        ):
            return task
    return None
