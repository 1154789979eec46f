"""A site. Its node's config names its samples, as `data`, and gives its number, as `client`."""

from typing import cast

from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from .common import make_model, read_samples, to_record, to_weights

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    config = context.run_config
    x, y = read_samples(context.node_config["data"])
    model = make_model(context, x)
    model.load_state_dict(to_weights(message.content.array_records["arrays"]))
    trained = model.train(
        x,
        y,
        epochs=config["epochs"],
        batch_size=config["batch-size"],
        lr=config["lr"],
        # These two give it the very batches that it has in a simulation.
        round=cast(int, message.content.config_records["config"]["server-round"]),
        client=int(context.node_config["client"]),
    )
    metrics = MetricRecord({"num-examples": len(y), "train_loss": trained.loss})
    reply = RecordDict({"arrays": to_record(model.state_dict()), "metrics": metrics})
    return Message(reply, reply_to=message)
