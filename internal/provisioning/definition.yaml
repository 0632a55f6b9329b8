apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests, shortNames: [provreq, provreqs]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Provisioned, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioned")].status'}
        - {name: Failed, type: string, jsonPath: '.status.conditions[?(@.type=="Failed")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Asks an autoscaler for room for some pods, all at once.
          type: object
          required: [spec]
          properties:
            spec:
              description: What is asked for. It cannot be changed.
              type: object
              required: [podSets, provisioningClassName]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: the spec cannot be changed}
              properties:
                provisioningClassName:
                  description: Which kind of provisioning is wanted, and so which autoscaler answers.
                  type: string
                  maxLength: 253
                  pattern: &subdomain '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                parameters:
                  description: Options whose meaning is up to the class.
                  type: object
                  maxProperties: 100
                  additionalProperties: {type: string, maxLength: 255}
                podSets:
                  description: How many pods of which PodTemplate, in this namespace.
                  type: array
                  minItems: 1
                  maxItems: 32
                  items:
                    type: object
                    required: [count, podTemplateRef]
                    properties:
                      count: {type: integer, format: int32, minimum: 1}
                      podTemplateRef:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, maxLength: 253, pattern: *subdomain}
            status:
              description: The autoscaler's answer.
              type: object
              properties:
                provisioningClassDetails:
                  description: Facts about the room, such as a label of its nodes.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string, maxLength: 32768}
                conditions:
                  description: Accepted, Provisioned, Failed, BookingExpired and CapacityRevoked.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
