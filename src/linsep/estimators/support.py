"""The support vectors of an SVM, read from its certificate."""

from functools import cached_property

import numpy as np
from sklearn.utils.validation import check_is_fitted

from linsep.certificates.certificate import Certificate
from linsep.certificates.duals import dual_coefficients, support
from linsep.estimators.certified import CertifiedClassifier, LabelsAt
from linsep.runtime.arrays import Floats


class SupportVectorClassifier(CertifiedClassifier):
    @cached_property
    def dual_coef_(self) -> Floats:
        """α y for each plane and each row of `support_`.

        It is made when first read, since one-vs-one over many classes makes it large.
        """
        check_is_fitted(self)
        return dual_coefficients(self.certificate_, self._support_labels)

    def _keep(
        self, classes: np.ndarray, planes: Floats, certificate: Certificate, labels_at: LabelsAt
    ) -> None:
        super()._keep(classes, planes, certificate, labels_at)
        self.support_ = support(certificate)
        self._support_labels = labels_at(self.support_).astype(np.min_scalar_type(classes.size))
        self.__dict__.pop("dual_coef_", None)
