"""What the shop sells and what things are called. A name is written "English/Chinese"."""

from typing import NamedTuple


class Category(NamedTuple):
    name: str
    synonym: str  # what some shoppers type, and no title says
    price: float
    female_lean: float = 0.0
    age_lean: float = 0.0


class Department(NamedTuple):
    name: str
    size: float
    brands: str  # largest first; invented, except Adidas and Nike
    materials: str
    categories: list[Category]


DEPARTMENTS = [
    Department(
        "shoes/鞋",
        1.6,
        "Nike/耐克, Adidas/阿迪达斯, Stravolt/斯卓沃, Pedrano/佩卓诺, Quillstep/奎步, Tarvik/塔维克, Lunmo/伦陌",
        "mesh/网面, leather/真皮, suede/绒面, knit/针织",
        [
            Category("running shoes/跑步鞋", "trainers/慢跑鞋", 70),
            Category("basketball shoes/篮球鞋", "high tops/高帮球鞋", 90, -0.6, -0.6),
            Category("casual shoes/休闲鞋", "sneakers/板鞋", 50, 0.0, -0.3),
            Category("hiking shoes/登山鞋", "walking boots/徒步鞋", 85, -0.2, 0.4),
            Category("dance shoes/舞蹈鞋", "ballet flats/练功鞋", 30, 0.7),
        ],
    ),
    Department(
        "clothing/服装",
        1.6,
        "Orvella/奥薇菈, Mirelo/米芮洛, Kestwick/凯斯威, Yunsha/云纱里, Dovrin/多芙林, Halbrey/哈布蕾, Senwick/森内特",
        "cotton/纯棉, wool/羊毛, linen/亚麻, polyester/涤纶",
        [
            Category("dress/连衣裙", "frock/裙子", 45, 1.0),
            Category("t-shirt/T恤", "tee/短袖", 15, 0.0, -0.3),
            Category("trousers/长裤", "pants/裤子", 35),
            Category("jacket/夹克", "coat/外套", 80, -0.2),
            Category("sweater/毛衣", "jumper/针织衫", 40, 0.2, 0.4),
        ],
    ),
    Department(
        "electronics/数码",
        1.2,
        "Zentrova/臻创华, Voxilon/沃希隆, Nimbrix/宁博锐, Kaiyun/凯芸, Ohmvale/欧姆威, Pixarra/皮萨拉",
        "aluminium/铝合金, plastic/塑料, carbon fibre/碳纤维",
        [
            Category("phone/手机", "mobile/智能机", 350),
            Category("headphones/耳机", "earbuds/耳麦", 60, 0.0, -0.5),
            Category("laptop/笔记本电脑", "notebook computer/手提电脑", 750, -0.2),
            Category("keyboard/键盘", "keypad/键鼠", 45, -0.5, -0.4),
            Category("phone case/手机壳", "phone cover/手机套", 8, 0.2, -0.3),
        ],
    ),
    Department(
        "kitchen/厨具",
        1.0,
        "Cuvetto/库维朵, Brasswick/布拉威, Zaoli/灶里, Ferrolo/斐洛罗, Hearthen/赫森",
        "steel/不锈钢, ceramic/陶瓷, glass/玻璃, cast iron/铸铁",
        [
            Category("frying pan/煎锅", "skillet/平底锅", 30, 0.1, 0.4),
            Category("kettle/电水壶", "water boiler/烧水壶", 25, 0.0, 0.4),
            Category("rice cooker/电饭煲", "rice maker/电饭锅", 55, 0.0, 0.3),
            Category("mug/马克杯", "cup/杯子", 9),
        ],
    ),
    Department(
        "home/家居",
        1.0,
        "Nestavo/奈斯沃, Muyuan/木鸢, Lindmere/林德梅, Covella/珂维拉, Ashgrove Lane/艾格巷",
        "bamboo/竹制, oak/橡木, fabric/布艺, rattan/藤编",
        [
            Category("desk lamp/台灯", "reading light/阅读灯", 25),
            Category("chair/椅子", "seat/座椅", 90, 0.0, 0.2),
            Category("storage box/收纳箱", "organiser/整理箱", 14, 0.3, 0.2),
            Category("shoe rack/鞋架", "shoe shelf/鞋柜", 28, 0.0, 0.3),
        ],
    ),
    Department(
        "beauty/美妆",
        0.9,
        "Elowyne/伊洛颜, Huajian/花笺集, Sorelune/索蕾露, Pellisse/佩丽丝, Dewmara/露玛拉",
        "aloe/芦荟, shea/乳木果, jojoba/荷荷巴",
        [
            Category("lipstick/口红", "lip colour/唇膏", 18, 1.0, -0.3),
            Category("face cream/面霜", "moisturiser/润肤霜", 28, 0.6, 0.3),
            Category("shampoo/洗发水", "hair wash/洗头膏", 10, 0.1),
            Category("sunscreen/防晒霜", "sunblock/防晒乳", 15, 0.5),
        ],
    ),
    Department(
        "bags/箱包",
        0.7,
        "Portavi/波塔维, Xingnang/行囊客, Calloway Finch/卡洛芬, Ruckley/洛克礼, Valisso/瓦利索",
        "leather/真皮, nylon/尼龙, canvas/帆布",
        [
            Category("backpack/双肩包", "rucksack/背包", 40, 0.0, -0.5),
            Category("handbag/手提包", "purse/女包", 75, 0.9, 0.2),
            Category("suitcase/行李箱", "luggage/拉杆箱", 95),
            Category("wallet/钱包", "billfold/钱夹", 25, -0.3, 0.3),
        ],
    ),
    Department(
        "sports/运动户外",
        0.7,
        "Stravolt/斯卓沃, Ridgemoor/瑞吉莫, Shanlan/山岚行, Tarvik/塔维克, Aerovane/艾洛梵",
        "nylon/尼龙, rubber/橡胶, carbon fibre/碳纤维",
        [
            Category("yoga mat/瑜伽垫", "exercise mat/健身垫", 20, 0.6),
            Category("tent/帐篷", "camping shelter/露营帐", 110, -0.2),
            Category("basketball/篮球", "hoops ball/七号球", 25, -0.7, -0.6),
            Category("fishing rod/钓鱼竿", "fishing pole/鱼杆", 50, -0.8, 0.7),
        ],
    ),
]


def names(listed: str) -> list[str]:
    return listed.split(", ")


CATEGORIES = [category for department in DEPARTMENTS for category in department.categories]
DEPARTMENT_OF_CATEGORY = [index for index, department in enumerate(DEPARTMENTS) for _ in department.categories]
NO_BRAND = 0
BRANDS = ["other/无品牌", *dict.fromkeys(brand for each in DEPARTMENTS for brand in names(each.brands))]
MATERIALS = list(dict.fromkeys(material for each in DEPARTMENTS for material in names(each.materials)))
COLOURS = names(
    "black/黑色, white/白色, grey/灰色, blue/蓝色, red/红色, green/绿色, pink/粉色, brown/棕色, yellow/黄色"
)
FILLER = names(
    "new/新款, hot sale/热卖, free shipping/包邮, official/官方正品, premium/高档, best seller/爆款, classic/经典, "
    "great gift/送礼佳品, limited offer/限时特价, top quality/优质, 2025 edition/2025年新品, clearance/清仓"
)
QUERY_FILLER = names("cheap/便宜, best/好用的, new/新款, sale/特价, good/推荐")
TAGS = names("minimal, retro, sporty, luxury, cute, rugged, eco, compact")

# Name, latitude, longitude, and the share of shoppers who prefer Chinese. Largest first.
CITIES = [
    ("Shanghai", 31.23, 121.47, 0.9),
    ("London", 51.51, -0.13, 0.05),
    ("Beijing", 39.90, 116.41, 0.95),
    ("New York", 40.71, -74.01, 0.08),
    ("Singapore", 1.35, 103.82, 0.35),
    ("Shenzhen", 22.54, 114.06, 0.95),
    ("Sydney", -33.87, 151.21, 0.1),
    ("Taipei", 25.03, 121.57, 0.9),
    ("Toronto", 43.65, -79.38, 0.12),
    ("Chengdu", 30.57, 104.07, 0.98),
]

EXAMPLE_QUERIES = ["running shoes", "adidas shoes", "耐克跑步鞋", "black backpack", "hedphones", "連衣裙", ""]
