"""Flower's own FedAvg. fedengine only gives it the first weights, and scores each round's."""

import math

from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from .common import make_model, read_samples, to_record, to_weights

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    x, y = read_samples(config["test"])
    model = make_model(context, x)

    def score(_round: int, arrays: ArrayRecord) -> MetricRecord:
        model.load_state_dict(to_weights(arrays))
        loss, accuracy = model.evaluate(x, y)
        return MetricRecord({"loss": loss, "accuracy": math.nan if accuracy is None else accuracy})

    clients = int(config["clients"])
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=clients, min_available_nodes=clients)
    result = strategy.start(
        grid, to_record(model.state_dict()), int(config["rounds"]), evaluate_fn=score
    )
    # Flower gives no weights if no client ever answered, and this then refuses them.
    model.load_state_dict(to_weights(result.arrays))
    model.save(str(config["out"]))
