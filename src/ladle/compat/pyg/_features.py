"""PyG's `LocalFeatureStore`, with Ladle's look-up of global ids."""

from collections.abc import Mapping
from typing import Any, NoReturn, Self

import torch
from torch_geometric.data import FeatureStore, TensorAttr
from torch_geometric.data.feature_store import _FieldStatus

from ladle import _sampling
from ladle._sampling.columns import Piece, gather
from ladle._sampling.ids import integers

_EDGES = None, None
ByType = Mapping[Any, Any] | None


class LocalTensorAttr(TensorAttr):
    """Names a whole tensor, unless it is given an index."""

    def __init__(
        self,
        group_name: Any = _FieldStatus.UNSET,
        attr_name: Any = _FieldStatus.UNSET,
        index: Any = None,
    ) -> None:
        super().__init__(group_name, attr_name, index)


class LocalFeatureStore(FeatureStore):
    """Tensors by group and name, whose rows can be found by global id."""

    def __init__(self) -> None:
        super().__init__(tensor_attr_cls=LocalTensorAttr)
        self._tensors: dict[tuple[Any, str], Any] = {}
        self._ids: dict[Any, Any] = {}
        self._finder = _sampling.FeatureStore()

    @staticmethod
    def key(attr: Any) -> tuple[Any, str]:
        return attr.group_name, attr.attr_name

    def put_global_id(self, global_id: Any, group_name: Any) -> bool:
        self._finder.set_ids(group_name, global_id)
        self._ids[group_name] = global_id
        return True

    def get_global_id(self, group_name: Any) -> Any:
        return self._ids.get(group_name)

    def remove_global_id(self, group_name: Any) -> bool:
        self._finder.set_ids(group_name, None)
        return self._ids.pop(group_name, None) is not None

    def get_tensor_from_global_id(self, *args: Any, **kwargs: Any) -> Any:
        """The rows with the global ids `index`. An id that the group lacks raises IndexError."""
        attr = self._tensor_attr_cls.cast(*args, **kwargs)
        group, tensor = attr.group_name, self._tensors.get(self.key(attr))
        if group not in self._ids:
            raise KeyError(f"{group!r} has no global ids; give them with put_global_id")
        if tensor is None:
            return None
        if len(tensor) != (count := len(self._ids[group])):
            raise ValueError(f"{self.key(attr)} has {len(tensor)} rows for {count} global ids")
        ids = integers(attr.index, "index")
        rows = self._finder._rows(group, ids.ravel(), count)
        try:
            array = tensor.numpy()
        except (AttributeError, RuntimeError, TypeError):  # it has gradients, a device, ...
            array = None
        if array is None or not array.flags.c_contiguous:
            return tensor[rows.reshape(ids.shape)]
        return torch.from_numpy(gather([Piece(array, rows)]).reshape(ids.shape + array.shape[1:]))

    def _put_tensor(self, tensor: Any, attr: Any) -> bool:
        self._tensors[self._whole(attr)] = tensor
        return True

    def _remove_tensor(self, attr: Any) -> bool:
        return self._tensors.pop(self._whole(attr), None) is not None

    def _whole(self, attr: Any) -> tuple[Any, str]:
        if attr.index is not None:
            raise ValueError("tensors are put and removed whole; leave out index")
        return self.key(attr)

    def _get_tensor(self, attr: Any) -> Any:
        tensor = self._tensors.get(self.key(attr))
        return tensor if tensor is None or attr.index is None else tensor[attr.index]

    def _get_tensor_size(self, attr: Any) -> Any:
        tensor = self._get_tensor(attr)
        return None if tensor is None else tensor.shape

    def get_all_tensor_attrs(self) -> list[LocalTensorAttr]:
        return [LocalTensorAttr(*key) for key in self._tensors]

    def has_edge_attr(self) -> bool:
        return any(name == "edge_attr" for _, name in self._tensors)

    @classmethod
    def from_data(
        cls, node_id: Any, x: Any = None, y: Any = None, edge_id: Any = None, edge_attr: Any = None
    ) -> Self:
        """A store for a graph without types: nodes are the group None, edges (None, None)."""
        given = zip(
            (None, None, None, _EDGES, _EDGES), (node_id, x, y, edge_id, edge_attr), strict=True
        )
        return cls.from_hetero_data(*({} if v is None else {group: v} for group, v in given))

    @classmethod
    def from_hetero_data(
        cls,
        node_id_dict: ByType,
        x_dict: ByType = None,
        y_dict: ByType = None,
        edge_id_dict: ByType = None,
        edge_attr_dict: ByType = None,
    ) -> Self:
        for group in edge_attr_dict or ():
            if group not in (edge_id_dict or ()):
                raise ValueError(f"the 'edge_attr' of {group} needs an 'edge_id'")
        store = cls()
        for group, ids in {**(node_id_dict or {}), **(edge_id_dict or {})}.items():
            store.put_global_id(ids, group)
        for name, tensors in {"x": x_dict, "y": y_dict, "edge_attr": edge_attr_dict}.items():
            for group, tensor in (tensors or {}).items():
                store.put_tensor(tensor, group_name=group, attr_name=name)
        return store

    @staticmethod
    def from_partition(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "PyG's partitions and RPC are not supported; see ladle.distributed"
        )

    set_rpc_router = lookup_features = from_partition
