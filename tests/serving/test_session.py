import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tfrec.errors import UserError
from tfrec.export.c_api import NUMPY_TYPES
from tfrec.export.compare import differences
from tfrec.export.session import LoadedModel
from tfrec.export.tensors import read_proto, write_proto

from . import models


@pytest.fixture(scope="module")
def model(shop_version):
    with LoadedModel(shop_version) as model:
        yield model


def test_it_answers_as_tensorflows_own_loader_does(model, shop_version):
    loaded = tf.saved_model.load(str(shop_version))
    expected = loaded.signatures["retrieve"](**{name: tf.constant(v) for name, v in models.SHOP_REQUEST.items()})
    answer = model.run("retrieve", models.SHOP_REQUEST)
    assert answer.keys() == expected.keys()
    assert differences({name: tensor.numpy() for name, tensor in expected.items()}, answer) == []


def test_defaults_cover_the_whole_batch_and_outputs_can_be_chosen(model):
    outputs = model.run("recommend", models.SHOP_REQUEST | {"k": np.int64([3, 0])}, outputs=["count"])
    assert {name: array.tolist() for name, array in outputs.items()} == {"count": [3, 10]}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"colour": ["red"]}, "Unknown input colour"),
        ({"user_id": [1, 2]}, "user_id must be .* string: got int"),
        ({"k": [1.5, 2]}, "does not fit"),
        ({"k": [2**32 + 1, 2]}, "does not fit"),
        ({"k": ["1", "2"]}, "k must be .* int32"),
        ({"exclude": [["a"], ["b", "c"]]}, "rectangular"),
    ],
)
def test_inputs_are_never_cast_with_loss(model, inputs, message):
    with pytest.raises(UserError, match=message):
        model.run("recommend", models.SHOP_REQUEST | inputs)


@pytest.mark.parametrize(("code", "dtype"), NUMPY_TYPES.items())
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_protos_agree_with_tensorflows(code, dtype, shape):
    assert tf.as_dtype(dtype).as_datatype_enum == code
    values = [b"\xff%d" % number if dtype.hasobject else number + 1 for number in range(int(np.prod(shape)))]
    array, proto = np.array(values, dtype).reshape(shape), TensorProto()
    write_proto(array, proto)
    np.testing.assert_array_equal(tf.make_ndarray(proto), array, strict=True)
    np.testing.assert_array_equal(read_proto(tf.make_tensor_proto(array, code)), array, strict=True)
