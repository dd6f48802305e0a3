"""All three stages through Keras `fit`, on the simulated shop: python training/keras_funnel.py"""

import tfrec
from tfrec.data.shop import simulate_shop

CONFIG = {
    "events": {"item": "item_id", "user": "user_id", "time": "time", "query": "query", "request": "request_id"},
    "items": {"title": "title", "category": "category", "brand": "brand", "price": "price"},
    "tasks": {"click": {"column": "click"}, "buy": {"column": "buy", "given": "click"}},
}


def train(requests: int = 4000, epochs: int = 3):
    shop = simulate_shop(users=requests // 6, items=requests // 4, requests=requests)
    data = tfrec.Data(CONFIG, events=shop.events, items=shop.items)
    models = [data.model(kind) for kind in (tfrec.MGDSPR, tfrec.ThreeTower, tfrec.MMoE)]
    for model in models:
        model.compile()
        model.fit(data.batches(model), validation_data=data.batches(model, "valid"), epochs=epochs, verbose=2)
    return data.funnel(*models)


if __name__ == "__main__":
    funnel = train()
    for stage, figures in funnel.evaluate()["funnel"]["live"].items():
        print(f"{stage:<12}NDCG@10 {figures['ndcg@10']['mean']:.3f}")
    print("Exported to", funnel.export("serving/shop"))
